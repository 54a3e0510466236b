#include "passes/edges/tma_windows.h"

#include "ir/access.h"
#include "ir/parameters.h"
#include "ir/ranges.h"
#include "ir/tma.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A value that the host knows, and that is no less than `high`.
Value bound_on_host(const Function& function, Value high) {
  if (is_known_on_host(function, high)) return high;
  // `narrow` takes the minimum of the old bound and a new one, in that order.
  auto nearer = function.match<Binary>(high, Code::min);
  return nearer ? bound_on_host(function, nearer->a) : Value{};
}

}  // namespace

std::optional<TmaWindow> TmaWindows::outline(const FoldedView& view, const Shape& shape) const {
  const Function& function = builder_.function;
  std::optional<int> argument = argument_number(function, view.memory);
  if (!argument || shape.size() > max_window_rank) return std::nullopt;
  const ArgumentTraits& traits = function.signature.arguments[*argument];
  auto is_aligned = [&](Value value) { return is_aligned_for_tma(divisor(function.range(value)), traits.dtype); };
  int64_t inner = std::ssize(shape) - 1;
  while (inner >= 0 && function.constant(view.axes[inner].stride) != Number{1}) --inner;
  if (inner < 0 || size_of(traits.dtype) > 4 || !tma_can_address(traits)) return std::nullopt;

  bool fits = is_aligned(view.offset) && is_aligned(view.axes[inner].coordinate);
  TmaWindow window{view.memory, view.offset, {}, {}, {}, {}, Values(shape.size(), builder_.truth(true)),
                   shape,       {inner}};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const auto& [coordinate, low, high, stride] = view.axes[axis];
    window.origins.push_back(coordinate);
    window.sizes.push_back(bound_on_host(function, high));
    window.strides.push_back(stride);
    fits = fits && window.sizes.back();
    if (axis == inner) continue;
    window.order.insert(window.order.begin() + 1, axis);
    fits = fits && is_aligned(stride) && function.range(stride).min >= 0 && is_known_on_host(function, stride);
  }
  return fits ? std::optional(window) : std::nullopt;
}

Value TmaWindows::is_kept(const Bound& edge, const TmaWindow& window, int axis) {
  auto at_most = [&](Value a, Value b) { return builder_.apply(Code::less_equal, {a, b}); };
  bool is_own = edge.origin == window.origins[axis];
  if (!edge.is_upper)
    return is_own && builder_.function.constant(edge.bound) == Number{} ? builder_.truth(true)
                                                                        : at_most(edge.bound, edge.origin);
  Value lies_past_tile = at_most(builder_.apply(Code::add, edge.origin, window.extents[axis]), edge.bound);
  if (!is_own) return lies_past_tile;
  return builder_.apply(Code::bit_or, {lies_past_tile, at_most(window.sizes[axis], edge.bound)});
}

Value TmaWindows::describe(const FoldedView& view, const Presence& present, const Shape& shape, bool stores) {
  std::optional<TmaWindow> outlined = outline(view, shape);
  if (!outlined) return {};
  TmaWindow& window = *outlined;
  window.valid = present.only(Edge::no_axis).mask(builder_, shape);
  if (!builder_.function.shape(window.valid).empty()) return {};

  auto demand_either = [&](int64_t axis, Value one, Value other) {
    window.usable[axis] = builder_.both(window.usable[axis], builder_.apply(Code::bit_or, {one, other}));
  };
  for (const Edge& edge : present.edges) {
    if (edge.axis == Edge::no_axis) continue;
    if (!edges_.contains(edge.inside)) return {};
    demand_either(edge.axis, is_kept(edges_[edge.inside], window, edge.axis),
                  builder_.apply(Code::bit_not, {edge.applies}));
  }
  if (!stores) return builder_.intern(window, descriptor_type);

  // TMA cannot store at negative coordinates, and it clips a row at a multiple of 16 bytes. So the row's length must be
  // such a multiple, unless the tile ends before the row does.
  for (int64_t axis : window.order)
    demand_either(axis, builder_.apply(Code::less_equal, {builder_.integer(0), window.origins[axis]}),
                  builder_.truth(false));
  int64_t inner = window.order[0];
  Value origin = window.origins[inner], length = window.sizes[inner];
  Value spare = builder_.apply(Code::bit_and, length, vector_bytes / size_of(builder_.function.dtype(view.memory)) - 1);
  demand_either(inner, builder_.apply(Code::less, spare, 1),
                builder_.apply(Code::less_equal, {builder_.apply(Code::add, origin, shape[inner]), length}));
  return builder_.intern(window, descriptor_type);
}

}  // namespace tegula::passes
