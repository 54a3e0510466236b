// Reads what the forward kernel has saved of one loop's iterations.
#pragma once

#include "autodiff/replay.h"
#include "autodiff/residuals.h"

namespace tegula::autodiff {

class Tape {
 public:
  /// The loop has been replayed.
  Tape(Replay& replay, const Saveable& kernel, const ir::Op& loop);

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
  ir::Value count_;
  size_t slot_axis_ = 0;
  Residual::Spacing spacing_ = Residual::Spacing::all;
  int64_t slots_ = 0, slot_bytes_ = 0;
};

}  // namespace tegula::autodiff
