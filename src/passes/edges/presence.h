// Which elements of a tile are present, as masks that are cheap to recompute. `resolve_edges` keeps one for each tile.
#pragma once

#include "ir/builder.h"

namespace tegula::passes {

/// Elements are absent where `applies` is true and `inside` is false.
struct Edge {
  static constexpr int no_axis = -1;
  /// Along an axis, `inside` has that one axis. With no axis it is a scalar, or has the tile's shape.
  int axis;
  ir::Value inside;
  /// A scalar, usually the constant true. It is a run-time flag after a loop or branch that gives the tile this edge on
  /// some paths only.
  ir::Value applies;
  /// Whether the author may well not expect it to make a store skip elements: it is the bounds check of a gather's
  /// index, or has passed through a `where` that looks meant to hide it.
  bool is_surprising = false;
  /// The access that it comes from.
  SourceLine where{"kernel", 0};

  bool is_like(const Edge& other) const { return axis == other.axis && inside == other.inside; }
};

struct Presence {
  std::vector<Edge> edges;
  /// Whether every absent element is known to hold 0, as it does after a load.
  bool zero_filled = false;

  const Edge* find(const Edge& like) const;
  void add(ir::Builder& builder, Edge edge);
  void add(ir::Builder& builder, int axis, ir::Value inside, bool is_surprising = false) {
    add(builder, {axis, inside, builder.truth(true), is_surprising, builder.where});
  }
  bool has_surprising_edge() const;
  void intersect(ir::Builder& builder, const Presence& other);
  /// Just the edges along one axis, or just those with none.
  Presence only(int axis) const;
  /// True where an element is present: a scalar, or a tile of this shape.
  ir::Value mask(ir::Builder& builder, const Shape& shape) const;
};

/// The presence of a movement's result, given its operand's presence and the two shapes.
Presence moved(ir::Builder& builder, const Presence& presence, const ir::OpData& movement, const Shape& from,
               const Shape& to);

/// The edges of both. It stays `zero_filled` if `other` adds none.
Presence narrowed(ir::Builder& builder, const Presence& presence, const Presence& other);
/// The edges that both have, which apply where both do.
Presence common_edges(ir::Builder& builder, const Presence& first, const Presence& second);
/// `tile`, with zeros for its absent elements, other than those that `wider` leaves absent too.
ir::Value zeroed_within(ir::Builder& builder, ir::Value tile, const Presence& presence, const Presence& wider);

/// Concatenates two tiles: each is sliced to the full length, overhanging its end or its start, and a select picks
/// between the two.
ir::Value joined(ir::Builder& builder, ir::Value first, ir::Value second, int axis);
Presence joined(ir::Builder& builder, const Presence& first, const Shape& first_shape, const Presence& second,
                const Shape& second_shape, int axis);

/// The presence of a dot's result. Also rewrites `dot` so that both operands are zero wherever either is absent along
/// the contracted axis. An operand that `is_shared` with another dot is zeroed at all its edges, so that one version
/// serves both.
Presence multiplied(ir::Builder& builder, const std::array<Presence, 2>& sides, const std::array<bool, 2>& is_shared,
                    ir::Dot& dot);

}  // namespace tegula::passes
