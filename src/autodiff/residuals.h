// *Residuals* are what a forward kernel saves for its gradient, so that the gradient need not run its loops again.
// Each is a further argument, with an element for each index of the grid.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

struct Residual {
  enum class Kind : uint8_t {
    /// What a loop gives, or the reduction of that.
    result,
    /// One of a loop's variables, at the start of some iterations. Its array has an axis of *slots* for those.
    tape,
    /// The number of iterations of a loop that can end early.
    count,
  };
  /// Which iterations have a slot.
  enum class Spacing : uint8_t { all, first, even };

  Kind kind;
  const ir::Op* loop;
  /// For a count, the loop's index.
  ir::Value value;
  ir::Type type;
  /// Of the axes before the tile's. The host knows them.
  ir::Values sizes;
  Spacing spacing = Spacing::all;
  /// Unless all the iterations have one.
  int64_t slots = 0;
};

/// A traced kernel, with all that it could save. Which of that is worth saving shows once the gradient is derived.
struct Saveable {
  /// Without `may_save`, it has no residuals.
  Saveable(const ir::Function& traced, bool may_save);

  /// The function to differentiate, whose last arguments are the residuals.
  ///
  /// - A result is loaded, and the loop remains only to take its gradient.
  /// - A tape or a count is marked by a store in its loop, which for a tape goes to slot 0.
  /// - An online softmax is followed by a loop that only sums, which takes its gradient: see rescaled_sums.h.
  ir::Function for_gradient() const;

  /// Writes the kernel into the current trace, with stores for the residuals. `positions` has the trace's argument for
  /// each of the kernel's and for each residual, or -1.
  void write(const std::vector<int>& positions, bool keeps_results) const;

  int first_residual() const { return static_cast<int>(function.signature.arguments.size()); }

  ir::Function function;
  std::vector<Residual> residuals;
};

/// Adds an argument of no particular strides, and returns its number.
int add_argument(ir::Signature& signature, DType dtype, size_t rank,
                 ir::ArgumentTraits::Kind kind = ir::ArgumentTraits::Kind::tensor);

}  // namespace tegula::autodiff
