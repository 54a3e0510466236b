// Describes a window for TMA, while `resolve_edges` still knows its origins and edges. `promote_loads` and
// `stage_stores` later keep the descriptions that they have a use for.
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

  /// Fills in every field but `valid`, as if it had no edges. Empty if TMA cannot address the view.
  std::optional<ir::TmaWindow> outline(const FoldedView& view, const Shape& shape) const;
  /// A run-time condition under which TMA, which clips this axis only at 0 and at `end`, respects the edge.
  ir::Value is_kept(const Bound& edge, const ir::TmaWindow& window, int axis, ir::Value end);
  /// Makes the map itself end at this edge, if the host knows where that is. Such an edge may be another tensor's.
  bool shorten_to(const Edge& edge, const FoldedView& view, ir::TmaWindow& window);
  /// Makes TMA clip this axis at an `end` that only the kernel knows. Returns where in the tensor the map then ends.
  ir::Value slide_map(ir::TmaWindow& window, int64_t axis, ir::Value end);
  void add_conditions_of_store(ir::TmaWindow& window);
  void demand(ir::TmaWindow& window, int64_t axis, ir::Value condition) {
    window.usable[axis] = builder_.both(window.usable[axis], condition);
  }

  ir::Builder& builder_;
  std::map<ir::Value, Bound> edges_;
};

}  // namespace tegula::passes
