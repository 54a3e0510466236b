// Finds the online softmaxes that a loop carries. Their results do not depend on the shift, so the gradient may take
// the loop as if the shift had its final value from the start. It then never rescales, and the loop only sums.
#pragma once

#include "autodiff/trace_rewriter.h"

namespace tegula::autodiff {

/// The numbers are places among the loop's variables.
struct RescaledSums {
  size_t shift, total;
  /// The total is among them.
  std::set<size_t> sums;
  /// It is defined outside the loop.
  ir::Value scale;
  std::vector<const ir::Op*> rescales;
};

/// Empty if the loop looks at any of them before it ends, or writes memory, and so cannot run twice.
std::vector<RescaledSums> find_rescaled_sums(const ir::Function& function, const ir::Op& loop);

class SoftmaxRewriter : public TraceRewriter {
 public:
  using TraceRewriter::TraceRewriter;

 protected:
  /// Moves the loop's results to the shift at which the weights add up to 1. The weighted sum and its cotangent are
  /// then those of the softmax's result, and so fit in 16 bits if the values do.
  void normalise(const RescaledSums& softmax, ir::Values& results);
  /// Moves the sums among the loop's variables to this shift.
  void move_to_shift(const RescaledSums& softmax, ir::Value shift, ir::Values& variables);
};

}  // namespace tegula::autodiff
