#include "passes/boxes.h"

#include "ir/facts.h"
#include "ir/parameters.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A value that the host knows, and that is no less than `high`.
Value bound_on_host(const Function& function, Value high) {
  if (is_known_on_host(function, high)) return high;
  const Op* nearer = function.defined_by(high, Code::min);
  return nearer != nullptr ? bound_on_host(function, nearer->operands[0]) : Value{};
}

}  // namespace

std::optional<Box> Boxes::outline(const View& view) const {
  const Function& function = builder_.function;
  const Op* argument = function.defined_by(view.memory, Code::memory);
  if (argument == nullptr || view.axes.size() != 2) return std::nullopt;
  const ArgumentTraits& traits = function.signature.arguments[argument->attributes[0]];
  auto is_aligned = [&](Value value) { return divisor(function.facts(value)) >= vector_bytes / size_of(traits.dtype); };
  int inner = function.constant(view.axes[1].stride) == Number{1} ? 1 : 0;
  Value pitch = view.axes[1 - inner].stride;
  bool fits = traits.alignment == vector_bytes && !traits.descends && !traits.is_huge && is_aligned(view.offset) &&
              function.constant(view.axes[inner].stride) == Number{1} && is_aligned(view.axes[inner].origin) &&
              is_aligned(pitch) && function.facts(pitch).min >= 0 && is_known_on_host(function, pitch);
  Box box{view.memory, view.offset, {}, {}, {}, inner};
  for (int i = 0; i < 2; ++i) {
    const View::Axis& axis = view.axes[i];
    Value size = bound_on_host(function, axis.high);
    box.axes[i] = {axis.origin, size, axis.stride, size == axis.high && function.constant(axis.low) == Number{}};
    fits = fits && size;
  }
  return fits ? std::optional(box) : std::nullopt;
}

Value Boxes::is_kept(const Bound& edge, const Box::Axis& axis, int64_t extent) {
  auto at_most = [&](Value a, Value b) { return builder_.apply(Code::less_equal, {a, b}); };
  if (!edge.is_upper) return at_most(edge.bound, edge.origin);
  Value lies_past_tile = at_most(builder_.apply(Code::add, edge.origin, extent), edge.bound);
  return edge.origin == axis.origin ? builder_.apply(Code::bit_or, {lies_past_tile, at_most(axis.size, edge.bound)})
                                    : lies_past_tile;
}

Value Boxes::describe(const View& view, const Presence& present, const Shape& shape, bool stores) {
  std::optional<Box> box = outline(view);
  if (!box) return {};
  box->valid = present.only(Edge::no_axis).mask(builder_, shape);
  box->usable = builder_.truth(true);
  if (!builder_.function.shape(box->valid).empty()) return {};
  if (!stores) return box->build(builder_);

  auto demand = [&](Value one, Value other) {
    box->usable = builder_.both(box->usable, builder_.apply(Code::bit_or, {one, other}));
  };
  for (const Edge& edge : present.edges) {
    if (edge.axis == Edge::no_axis) continue;
    if (!edges_.contains(edge.inside)) return {};
    demand(is_kept(edges_[edge.inside], box->axes[edge.axis], shape[edge.axis]),
           builder_.apply(Code::bit_not, {edge.applies}));
  }
  // A store takes no negative coordinates, and clips a row to 16 bytes, not to the element.
  for (const Box::Axis& axis : box->axes)
    demand(builder_.apply(Code::less_equal, {builder_.integer(0), axis.origin}), builder_.truth(false));
  const Box::Axis& row = box->axes[box->inner];
  Value spare =
      builder_.apply(Code::bit_and, row.size, vector_bytes / size_of(builder_.function.dtype(view.memory)) - 1);
  demand(builder_.apply(Code::less, spare, 1),
         builder_.apply(Code::less_equal, {builder_.apply(Code::add, row.origin, shape[box->inner]), row.size}));
  return box->build(builder_);
}

}  // namespace tegula::passes
