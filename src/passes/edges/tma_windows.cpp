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

Value TmaWindows::is_kept(const Bound& edge, const TmaWindow& window, int axis, Value end) {
  auto at_most = [&](Value a, Value b) { return builder_.apply(Code::less_equal, {a, b}); };
  bool is_own = edge.origin == window.origins[axis];
  if (!edge.is_upper)
    return is_own && builder_.function.constant(edge.bound) == Number{} ? builder_.truth(true)
                                                                        : at_most(edge.bound, edge.origin);
  Value lies_past_tile = at_most(builder_.apply(Code::add, edge.origin, window.extents[axis]), edge.bound);
  if (!is_own) return lies_past_tile;
  return builder_.apply(Code::bit_or, {lies_past_tile, at_most(end, edge.bound)});
}

bool TmaWindows::shorten_to(const Edge& edge, const FoldedView& view, TmaWindow& window) {
  const Function& function = builder_.function;
  const Bound& end = edges_.at(edge.inside);
  if (!end.is_upper || end.origin != window.origins[edge.axis] || function.constant(edge.applies) != Number{1} ||
      !is_known_on_host(function, end.bound) || !is_known_on_host(function, view.axes[edge.axis].high))
    return false;
  window.sizes[edge.axis] = builder_.apply(Code::min, {window.sizes[edge.axis], end.bound});
  return true;
}

// The host encodes the map, and cannot know where a ragged sequence ends. So the map is only one tile long, and the
// offset slides it along the tensor until it ends where the tile or the sequence does, whichever is first. It never
// slides out of the tensor, so it overshoots a sequence that ends within the tensor's first tile.
Value TmaWindows::slide_map(TmaWindow& window, int64_t axis, Value end) {
  Value length = builder_.apply(Code::min, window.sizes[axis], window.extents[axis]);
  Value tile_end = builder_.apply(Code::add, window.origins[axis], window.extents[axis]);
  Value nearer_end = builder_.apply(Code::min, {tile_end, end});
  Value first = builder_.apply(Code::max, builder_.apply(Code::subtract, {nearer_end, length}), 0);
  window.sizes[axis] = length;
  window.origins[axis] = builder_.apply(Code::subtract, {window.origins[axis], first});
  window.offset = builder_.add(window.offset, builder_.multiply(first, window.strides[axis]));
  return builder_.add(first, length);
}

// TMA cannot store at negative coordinates, and it clips a row at a multiple of 16 bytes. So the row's length must be
// such a multiple, unless the tile ends before the row does.
void TmaWindows::add_conditions_of_store(TmaWindow& window) {
  for (int64_t axis : window.order)
    demand(window, axis, builder_.apply(Code::less_equal, {builder_.integer(0), window.origins[axis]}));
  int64_t inner = window.order[0], chunk = vector_bytes / size_of(builder_.function.dtype(window.memory));
  Value length = window.sizes[inner], end = builder_.apply(Code::add, window.origins[inner], window.extents[inner]);
  Value is_whole = builder_.apply(Code::less, builder_.apply(Code::bit_and, length, chunk - 1), 1);
  demand(window, inner, builder_.apply(Code::bit_or, {is_whole, builder_.apply(Code::less_equal, {end, length})}));
}

Value TmaWindows::describe(const FoldedView& view, const Presence& present, const Shape& shape, bool stores) {
  std::optional<TmaWindow> outlined = outline(view, shape);
  if (!outlined) return {};
  TmaWindow& window = *outlined;
  window.valid = present.only(Edge::no_axis).mask(builder_, shape);
  if (!builder_.function.shape(window.valid).empty()) return {};

  std::vector<Edge> left;
  for (const Edge& edge : present.edges) {
    if (edge.axis == Edge::no_axis) continue;
    if (!edges_.contains(edge.inside)) return {};
    if (!shorten_to(edge, view, window)) left.push_back(edge);
  }
  // Edges are told by the tensor's own coordinates, which sliding the map changes.
  const TmaWindow unmoved = window;
  Values ends = window.sizes;
  for (int64_t axis : window.order) {
    Value end = view.axes[axis].high;
    if (axis != window.order[0] && !is_known_on_host(builder_.function, end)) ends[axis] = slide_map(window, axis, end);
  }
  for (const Edge& edge : left) {
    Value kept = is_kept(edges_[edge.inside], unmoved, edge.axis, ends[edge.axis]);
    demand(window, edge.axis, builder_.apply(Code::bit_or, {kept, builder_.apply(Code::bit_not, {edge.applies})}));
  }
  if (stores) add_conditions_of_store(window);
  return builder_.intern(window, descriptor_type);
}

}  // namespace tegula::passes
