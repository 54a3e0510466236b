#include "passes/edges/addresses.h"

#include "ir/views.h"

namespace tegula::passes {
namespace {

using namespace ir;

Value is_within(Builder& builder, Value low, Value coordinate, Value high) {
  Value is_above = builder.apply(Code::less_equal, {low, coordinate});
  return builder.both(is_above, builder.apply(Code::less, {coordinate, high}));
}

/// Broadcasts the offsets and their presence to `shape`. A scalar offset stays a scalar.
void widen(Builder& builder, Addresses& addresses, const Shape& shape) {
  Shape own = builder.function.shape(addresses.offsets);
  if (own.empty() || own == shape) return;
  addresses.presence = moved(builder, addresses.presence, Broadcast{}, own, shape);
  addresses.offsets = builder.broadcast(addresses.offsets, shape);
}

}  // namespace

FoldedView::FoldedView(Builder& builder, const View& view)
    : memory(view.memory), offset(view.offset ? Value(view.offset) : builder.integer(0)), valid(builder.truth(true)) {
  Shape dropped = dropped_axes(view);
  for (int64_t i : dropped) offset = builder.add(offset, builder.multiply(view.coordinates[i], view.strides[i]));
  for (int64_t i : dropped)
    valid = builder.both(valid, is_within(builder, view.lows[i], view.coordinates[i], view.highs[i]));
  for (int64_t i : view.axes) axes.push_back({view.coordinates[i], view.lows[i], view.highs[i], view.strides[i]});
}

Addresses of_window(Builder& builder, const FoldedView& view, const Shape& shape, Presence given,
                    const EdgeListener& listener) {
  given.add(builder, Edge::no_axis, view.valid);
  Value offsets = view.offset;
  for (const FoldedView::Axis& axis : view.axes)
    offsets = builder.add(offsets, builder.multiply(axis.coordinate, axis.stride));
  for (int i = 0; i < std::ssize(shape); ++i) {
    const FoldedView::Axis& axis = view.axes[i];
    Value steps = builder.iota(shape[i]), coordinates = builder.add(axis.coordinate, steps);
    auto add_edge = [&](Value inside, bool is_upper) {
      given.add(builder, i, inside);
      listener(inside, axis.coordinate, is_upper ? axis.high : axis.low, is_upper);
    };
    if (axis.low != axis.coordinate) add_edge(builder.apply(Code::less_equal, {axis.low, coordinates}), false);
    add_edge(builder.apply(Code::less, {coordinates, axis.high}), true);
    offsets = builder.add(offsets, builder.along(builder.multiply(steps, axis.stride), i, shape));
  }
  offsets = builder.broadcast(offsets, shape);
  builder.function[offsets].distinct = true;
  return {offsets, given};
}

Addresses of_gather(Builder& builder, const FoldedView& view, const Shape& shape, Presence given,
                    const std::vector<Presence>& indices) {
  restrict_to(builder, given, view.valid, true);
  Addresses sum{view.offset, given};
  for (size_t i = 0; i < view.axes.size(); ++i) {
    const FoldedView::Axis& axis = view.axes[i];
    Addresses term{{}, indices[i]};
    restrict_to(builder, term.presence, is_within(builder, axis.low, axis.coordinate, axis.high), true);
    term.offsets = builder.multiply(axis.coordinate, axis.stride);
    // Broadcast only to the shape that these two terms need, so that a partial sum that varies along few axes stays
    // small.
    Shape both =
        broadcast_shapes(builder.function.shape(sum.offsets), builder.function.shape(term.offsets)).value_or(shape);
    widen(builder, sum, both);
    widen(builder, term, both);
    sum.offsets = builder.add(sum.offsets, term.offsets);
    sum.presence.intersect(builder, term.presence);
  }
  return sum;
}

Addresses of_element(Builder& builder, const FoldedView& view, Presence given) {
  Value offset = view.offset;
  for (const FoldedView::Axis& axis : view.axes)
    offset = builder.add(offset, builder.multiply(axis.coordinate, axis.stride));
  return {offset, std::move(given)};
}

void restrict_to(Builder& builder, Presence& presence, Value condition, bool is_surprising) {
  Shape shape = builder.function.shape(condition);
  std::optional<int> axis = only_long_axis(shape);
  presence.add(builder, axis.value_or(Edge::no_axis), axis ? builder.reshape(condition, {shape[*axis]}) : condition,
               is_surprising);
}

}  // namespace tegula::passes
