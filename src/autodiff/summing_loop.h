// Cuts a kernel in two at a loop that sums products. The *terms* are a kernel whose grid has the loop as one more axis,
// and which adds each term to memory. The *epilogue* loads those sums, and does the rest. Neither ever runs: only their
// gradients do, and that of the terms is free to loop over any axis.
#pragma once

#include "autodiff/activity.h"

namespace tegula::autodiff {

class SummingLoop {
 public:
  /// `loop` lies in the grid.
  SummingLoop(const ir::Function& function, const Activity& activity, const ir::Op& loop);

  /// Why the kernel cannot be cut here, or else null.
  const char* obstacle() const { return obstacle_; }
  /// The type of each sum in memory. Both functions take an argument for each, after the kernel's own.
  std::vector<ir::Type> sums() const;

  ir::Function epilogue() const;
  ir::Function terms() const;

  struct Term {
    ir::Value tile;
    bool is_subtracted;
  };
  struct Sum {
    ir::Value initial, result;
    std::vector<Term> terms;
  };

 private:
  bool add_terms(ir::Value value, ir::Value start, std::vector<Term>& terms) const;
  const char* find_obstacle(const Activity& activity);

  const ir::Function& function_;
  const ir::Op& loop_;
  std::vector<Sum> sums_;
  /// What the terms and the loop's bounds are computed from.
  std::set<ir::Value> sources_;
  const char* obstacle_;
};

/// The dot that a term of the `terms` is, apart from its type and its sign. Null if it is none.
const ir::Op* dot_of_term(const ir::Function& function, ir::Value term);

}  // namespace tegula::autodiff
