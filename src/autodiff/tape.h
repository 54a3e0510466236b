// Reads what the forward kernel has saved of one loop's iterations.
#pragma once

#include "autodiff/replay.h"
#include "autodiff/residuals.h"

namespace tegula::autodiff {

/// For the view of each saved count: what it holds.
using Counts = std::map<ir::Value, Tile>;
/// Loads the counts whose views stand directly in a replayed region. A block then need not wait for one at its loop.
void load_counts(Replay& replay, const Saveable& kernel, const ir::Region& region, Counts& counts);

class Tape {
 public:
  /// The loop has been replayed.
  Tape(Replay& replay, const Saveable& kernel, const ir::Op& loop, const Counts& counts);

  /// Whether the loop could save its variables. It saves only those that the gradient needs, which may be none.
  bool exists() const { return !marks_.empty(); }
  Residual::Spacing spacing() const { return spacing_; }
  int64_t slots() const { return slots_; }
  int64_t slot_bytes() const { return slot_bytes_; }

  Tile count_iterations() const;
  /// The loop's variables before the iteration that this slot holds.
  ir::Values state(const Tile& slot, const Tile& iteration) const;

 private:
  Replay& replay_;
  const ir::Op& loop_;
  /// The view of slot 0, for each variable. It is null if that is not saved.
  std::map<ir::Value, ir::Value> marks_;
  std::optional<Tile> count_;
  size_t slot_axis_ = 0;
  Residual::Spacing spacing_ = Residual::Spacing::all;
  int64_t slots_ = 0, slot_bytes_ = 0;
};

}  // namespace tegula::autodiff
