// Which loads can start before the code that they belong to has been reached, and who can start them.
#pragma once

#include "passes/analysis/backward_slice.h"

namespace tegula::passes {

class Lookahead {
 public:
  explicit Lookahead(const ir::Function& function);

  /// The innermost loop around `op`, or null.
  const ir::Op* loop_around(const ir::Op& op) const;
  /// `producers` if the kernel has them and they can work out the load's addresses and all the control flow around it.
  /// Otherwise `prefetch`, if the same follows from the index of its loop. Otherwise nothing.
  std::optional<ir::Filler> filler_of(const ir::Op& load);
  /// Whether a producer warp could work out `needed`, and all the control flow around `op`.
  bool producers_foresee(const ir::Op& op, const ir::Values& needed) const {
    return is_foreseen(of_function_, op, needed, nullptr);
  }

 private:
  /// Looks at the control flow up to `outermost`, or at all of it for null.
  bool is_foreseen(const BackwardSlice& slice, const ir::Op& op, ir::Values needed, const ir::Op* outermost) const;
  const ir::Op* owner_of(const ir::Op& op) const;

  const ir::Function& function_;
  std::map<const ir::Op*, const ir::Op*> owners_;
  BackwardSlice of_function_;
  std::map<const ir::Op*, BackwardSlice> of_loops_;
};

/// For the remark on a load in a loop that has no filler.
inline constexpr const char* why_not_foreseen =
    "its loop can end early, or its address or its condition depends on an earlier iteration or on a computed tile";

}  // namespace tegula::passes
