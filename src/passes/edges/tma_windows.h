// Describes a window for TMA, while `resolve_edges` still knows its origins and edges. `plan_dots` later keeps the
// descriptions that it has a use for.
#pragma once

#include <map>

#include "passes/edges/addresses.h"

namespace tegula::passes {

class TmaWindows {
 public:
  explicit TmaWindows(ir::Builder& builder) : builder_(builder) {}

  /// An `EdgeListener`.
  void note_edge(ir::Value inside, ir::Value origin, ir::Value bound, bool is_upper) {
    edges_[inside] = {origin, bound, is_upper};
  }
  /// A `tma_window`, or null if TMA cannot do the access.
  ir::Value describe(const FoldedView& view, const Presence& present, const Shape& shape, bool stores);

 private:
  struct Bound {
    ir::Value origin, bound;
    bool is_upper;
  };

  /// All but `valid` and `usable`.
  std::optional<ir::TmaWindow> outline(const FoldedView& view) const;
  /// Whether a store that is clipped as TMA clips it keeps to this edge.
  ir::Value is_kept(const Bound& edge, const ir::TmaWindow& window, int axis, int64_t extent);

  ir::Builder& builder_;
  std::map<ir::Value, Bound> edges_;
};

}  // namespace tegula::passes
