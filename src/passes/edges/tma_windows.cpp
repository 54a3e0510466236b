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

std::optional<TmaWindow> TmaWindows::outline(const FoldedView& view) const {
  const Function& function = builder_.function;
  std::optional<int> argument = argument_number(function, view.memory);
  if (!argument || view.axes.size() != 2) return std::nullopt;
  const ArgumentTraits& traits = function.signature.arguments[*argument];
  auto is_aligned = [&](Value value) { return is_aligned_for_tma(divisor(function.range(value)), traits.dtype); };
  int inner = function.constant(view.axes[1].stride) == Number{1} ? 1 : 0;
  Value pitch = view.axes[1 - inner].stride;
  bool fits = tma_can_address(traits) && is_aligned(view.offset) &&
              function.constant(view.axes[inner].stride) == Number{1} && is_aligned(view.axes[inner].coordinate) &&
              is_aligned(pitch) && function.range(pitch).min >= 0 && is_known_on_host(function, pitch);
  TmaWindow window{view.memory, view.offset, {}, {}, {}, {}, {}, {}, inner};
  for (const FoldedView::Axis& axis : view.axes) {
    Value size = bound_on_host(function, axis.high);
    window.origins.push_back(axis.coordinate);
    window.sizes.push_back(size);
    window.strides.push_back(axis.stride);
    window.is_exact.push_back(size == axis.high && function.constant(axis.low) == Number{} ? 1 : 0);
    fits = fits && size;
  }
  return fits ? std::optional(window) : std::nullopt;
}

Value TmaWindows::is_kept(const Bound& edge, const TmaWindow& window, int axis, int64_t extent) {
  auto at_most = [&](Value a, Value b) { return builder_.apply(Code::less_equal, {a, b}); };
  if (!edge.is_upper) return at_most(edge.bound, edge.origin);
  Value lies_past_tile = at_most(builder_.apply(Code::add, edge.origin, extent), edge.bound);
  if (edge.origin != window.origins[axis]) return lies_past_tile;
  return builder_.apply(Code::bit_or, {lies_past_tile, at_most(window.sizes[axis], edge.bound)});
}

Value TmaWindows::describe(const FoldedView& view, const Presence& present, const Shape& shape, bool stores) {
  std::optional<TmaWindow> outlined = outline(view);
  if (!outlined) return {};
  TmaWindow& window = *outlined;
  window.valid = present.only(Edge::no_axis).mask(builder_, shape);
  window.usable = builder_.truth(true);
  if (!builder_.function.shape(window.valid).empty()) return {};
  if (!stores) return builder_.intern(window, descriptor_type);

  auto demand_either = [&](Value one, Value other) {
    window.usable = builder_.both(window.usable, builder_.apply(Code::bit_or, {one, other}));
  };
  for (const Edge& edge : present.edges) {
    if (edge.axis == Edge::no_axis) continue;
    if (!edges_.contains(edge.inside)) return {};
    demand_either(is_kept(edges_[edge.inside], window, edge.axis, shape[edge.axis]),
                  builder_.apply(Code::bit_not, {edge.applies}));
  }
  // TMA cannot store at negative coordinates, and it clips a row at a multiple of 16 bytes. So the row's length must be
  // such a multiple, unless the tile ends before the row does.
  for (Value origin : window.origins)
    demand_either(builder_.apply(Code::less_equal, {builder_.integer(0), origin}), builder_.truth(false));
  Value origin = window.origins[window.inner], length = window.sizes[window.inner];
  Value spare = builder_.apply(Code::bit_and, length, vector_bytes / size_of(builder_.function.dtype(view.memory)) - 1);
  demand_either(builder_.apply(Code::less, spare, 1),
                builder_.apply(Code::less_equal, {builder_.apply(Code::add, origin, shape[window.inner]), length}));
  return builder_.intern(window, descriptor_type);
}

}  // namespace tegula::passes
