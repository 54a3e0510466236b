// Describes a view as a box for the copy engine, while `resolve_edges` still knows its origins and edges.
#pragma once

#include <map>

#include "ir/box.h"
#include "ir/view.h"
#include "passes/presence.h"

namespace tegula::passes {

class Boxes {
 public:
  explicit Boxes(ir::Builder& builder) : builder_(builder) {}

  /// `inside` says which positions from `origin` on lie below `bound`, or else not below it.
  void note_edge(ir::Value inside, ir::Value origin, ir::Value bound, bool is_upper) {
    edges_[inside] = {origin, bound, is_upper};
  }
  /// Null if the engine cannot do the access.
  ir::Value describe(const ir::View& view, const Presence& present, const Shape& shape, bool stores);

 private:
  struct Bound {
    ir::Value origin, bound;
    bool is_upper;
  };

  std::optional<ir::Box> outline(const ir::View& view) const;
  /// Whether a store that is clipped as the engine clips it keeps to this edge.
  ir::Value is_kept(const Bound& edge, const ir::Box::Axis& axis, int64_t extent);

  ir::Builder& builder_;
  std::map<ir::Value, Bound> edges_;
};

}  // namespace tegula::passes
