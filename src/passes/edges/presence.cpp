#include "passes/edges/presence.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

Value condition_of(Builder& builder, const Edge& edge) {
  return builder.apply(Code::bit_or, {edge.inside, builder.apply(Code::bit_not, {edge.applies})});
}

/// An edge keeps an axis only if the reshape leaves that axis whole. Otherwise it becomes a mask over the whole tile.
Edge reshaped(Builder& builder, const Edge& edge, const Shape& from, const Shape& to) {
  auto with = [&](int axis, Value inside) { return Edge{axis, inside, edge.applies, edge.is_surprising, edge.where}; };
  if (from[edge.axis] == 1) return with(Edge::no_axis, builder.reshape(edge.inside, {}));
  for (const AxisGroup& group : reshape_groups(from, to)) {
    if (group.intact() && group.from[0] == edge.axis) return with(group.to[0], edge.inside);
  }
  return with(Edge::no_axis, builder.reshape(builder.along(edge.inside, edge.axis, from), to));
}

Edge moved(Builder& builder, Edge edge, const OpData& op, const Shape& from, const Shape& to) {
  if (edge.axis == Edge::no_axis) {
    if (!builder.function.shape(edge.inside).empty() && op.code != Code::convert)
      edge.inside = builder.move(op.with({edge.inside}), to);
  } else if (op.code == Code::reshape) {
    edge = reshaped(builder, edge, from, to);
  } else if (op.code == Code::permute) {
    edge.axis = static_cast<int>(inverse_permutation(op.as<Permute>().axes)[edge.axis]);
  } else if (op.code == Code::broadcast) {
    edge.inside = builder.broadcast(edge.inside, {to[edge.axis]});
  } else if (op.code == Code::slice && op.as<Slice>().axis == edge.axis) {
    edge.inside = builder.slice(edge.inside, 0, op.as<Slice>().start, to[edge.axis]);
  }
  return edge;
}

/// `matrix` with zeros for the absent elements. A transposed matrix is zeroed before its transpose, which a dot can
/// then still take for nothing.
Value zeroed(Builder& builder, Value matrix, const Presence& present) {
  Type type = builder.function.type(matrix);
  if (const Op* transpose = builder.function.defined_by(matrix, Code::permute)) {
    Value source = transpose->as<Permute>().source;
    Presence before = moved(builder, present, *transpose, type.shape, builder.function.shape(source));
    return builder.move(transpose->with({zeroed(builder, source, before)}), type.shape);
  }
  return builder.select(present.mask(builder, type.shape), matrix, builder.constant(type.dtype, {}));
}

}  // namespace

const Edge* Presence::find(const Edge& like) const {
  auto found = std::find_if(edges.begin(), edges.end(), [&](const Edge& edge) { return edge.is_like(like); });
  return found == edges.end() ? nullptr : &*found;
}

void Presence::add(Builder& builder, Edge edge) {
  if (builder.function.range(edge.inside).min == 1) return;
  for (Edge& known : edges) {
    if (!known.is_like(edge)) continue;
    known.applies = builder.apply(Code::bit_or, {known.applies, edge.applies});
    known.is_surprising = known.is_surprising && edge.is_surprising;
    return;
  }
  edges.push_back(edge);
}

bool Presence::has_surprising_edge() const {
  return std::any_of(edges.begin(), edges.end(), [](const Edge& edge) { return edge.is_surprising; });
}

void Presence::intersect(Builder& builder, const Presence& other) {
  for (const Edge& edge : other.edges) add(builder, edge);
}

Presence Presence::only(int axis) const {
  Presence some{edges};
  std::erase_if(some.edges, [&](const Edge& edge) { return edge.axis != axis; });
  return some;
}

Value Presence::mask(Builder& builder, const Shape& shape) const {
  Value all = builder.truth(true);
  for (const Edge& edge : edges) {
    Value condition = condition_of(builder, edge);
    all = builder.both(all, edge.axis == Edge::no_axis ? condition : builder.along(condition, edge.axis, shape));
  }
  return all;
}

Presence moved(Builder& builder, const Presence& presence, const OpData& movement, const Shape& from, const Shape& to) {
  Presence result{{}, presence.zero_filled};
  for (const Edge& edge : presence.edges) result.add(builder, moved(builder, edge, movement, from, to));
  return result;
}

Presence narrowed(Builder& builder, const Presence& presence, const Presence& other) {
  Presence result = presence;
  result.intersect(builder, other);
  result.zero_filled =
      presence.zero_filled && std::ranges::equal(result.edges, presence.edges, {}, &Edge::applies, &Edge::applies);
  return result;
}

Presence common_edges(Builder& builder, const Presence& first, const Presence& second) {
  Presence common;
  for (Edge edge : first.edges) {
    const Edge* same = second.find(edge);
    if (same == nullptr) continue;
    edge.applies = builder.both(edge.applies, same->applies);
    common.edges.push_back(edge);
  }
  return common;
}

Value zeroed_within(Builder& builder, Value tile, const Presence& presence, const Presence& wider) {
  if (presence.zero_filled) return tile;
  Presence own;
  for (Edge edge : presence.edges) {
    const Edge* kept = wider.find(edge);
    if (kept != nullptr && kept->applies == edge.applies) continue;
    if (kept != nullptr) edge.applies = builder.both(edge.applies, builder.apply(Code::bit_not, {kept->applies}));
    own.edges.push_back(edge);
  }
  Type type = builder.function.type(tile);
  return builder.select(own.mask(builder, type.shape), tile, builder.constant(type.dtype, {}));
}

Value joined(Builder& builder, Value first, Value second, int axis) {
  Shape shape = builder.function.shape(first);
  int64_t seam = shape[axis];
  shape[axis] += builder.function.shape(second)[axis];
  Value in_first = builder.along(builder.apply(Code::less, builder.iota(shape[axis]), seam), axis, shape);
  return builder.apply(Code::select, {in_first, builder.slice(first, axis, 0, shape[axis]),
                                      builder.slice(second, axis, -seam, shape[axis])});
}

Presence joined(Builder& builder, const Presence& first, const Shape& first_shape, const Presence& second,
                const Shape& second_shape, int axis) {
  // Along the other axes, the result has the edges of both tiles. Edges along `axis`, or with no axis, each cover only
  // their own tile's part, so they are concatenated as the tiles are.
  Presence result = first;
  result.zero_filled = false;
  result.intersect(builder, second);
  std::erase_if(result.edges, [&](const Edge& edge) { return edge.axis == axis || edge.axis == Edge::no_axis; });

  auto along_seam = [&](const Presence& side, const Shape& shape) {
    Value all = builder.broadcast(builder.truth(true), {shape[axis]});
    for (const Edge& edge : side.only(axis).edges) all = builder.both(all, condition_of(builder, edge));
    return all;
  };
  auto without_axis = [&](const Presence& side, const Shape& shape) {
    return builder.broadcast(side.only(Edge::no_axis).mask(builder, shape), shape);
  };
  Value seam_head = along_seam(first, first_shape), rest_head = without_axis(first, first_shape);
  auto is_surprising = [&](int along) {
    return first.only(along).has_surprising_edge() || second.only(along).has_surprising_edge();
  };
  result.add(builder, axis, joined(builder, seam_head, along_seam(second, second_shape), 0), is_surprising(axis));
  result.add(builder, Edge::no_axis, joined(builder, rest_head, without_axis(second, second_shape), axis),
             is_surprising(Edge::no_axis));
  return result;
}

Presence multiplied(Builder& builder, const std::array<Presence, 2>& sides, const std::array<bool, 2>& is_shared,
                    Dot& dot) {
  Presence result;
  for (int side = 0; side < 2; ++side) {
    int depth = 1 - side;
    Presence skipped = is_shared[side] && !sides[side].zero_filled ? sides[side] : sides[side].only(depth);
    bool is_zeroed = sides[side].zero_filled;
    for (Edge edge : sides[1 - side].only(side).edges) {
      edge.axis = depth;
      const Edge* own = sides[side].find(edge);
      is_zeroed = is_zeroed && own != nullptr && own->applies == edge.applies;
      skipped.add(builder, edge);
    }
    // Zeros in the other operand are not enough: this one could hold an infinity or a NaN there, and 0 times that is
    // NaN.
    if (!is_zeroed) dot.operand(side) = zeroed(builder, dot.operand(side), skipped);
    for (const Edge& edge : sides[side].edges) {
      if (edge.axis == Edge::no_axis && !builder.function.shape(edge.inside).empty()) {
        fail_at(builder.where,
                "the absent elements of dot's operands must be whole rows or columns; say what these are with fill()");
      }
      if (edge.axis != depth) result.add(builder, edge);
    }
  }
  return result;
}

}  // namespace tegula::passes
