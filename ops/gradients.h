// The backward passes of the shipped operations, for the Python package. `g` is the gradient of a result. Each function
// fills arrays that its caller made, and trusts their shapes as far as its kernel's requirements do not check them.
//
// A `_second` function is the backward pass of a `_backward` one: `of_dx` is the gradient of that one's `dx`. If it is
// `repeatable`, what a function would add by atomics is summed in 64-bit fixed point, where order does not matter.
#pragma once

#include "common.h"

namespace tegula::ops {

using MaybeArray = std::optional<Array>;

/// A kernel's derived gradient in both forms.
class Derived {
 public:
  explicit Derived(const Kernel& kernel) : fast_(kernel), repeatable_(kernel, {.deterministic = true}) {}
  Backward on(const Stream& stream, bool repeatable) const { return (repeatable ? repeatable_ : fast_).on(stream); }

 private:
  Backward fast_, repeatable_;
};

/// For `Backward`: a result of the kernel, whose gradient is `g`. The kernel only writes it, so any array of its shape
/// and type that is not among the other arguments can be its `stand_in`.
inline WithGradient seeded(const Array& g, const Array& stand_in) { return {stand_in, g}; }

/// Sums `x` (A,N,B) over its middle axis, in the same order in every run.
void sum_middle(const Array& x, const Array& out, const Stream& stream);
void fill_with_zeros(const Array& x, const Stream& stream);

/// All are (rows, length). `y` is softmax's result.
void softmax_backward(const Array& y, const Array& g, const Array& dx, const Stream& stream);
void softmax_second(const Array& y, const Array& g, const Array& of_dx, bool repeatable, const Array& dy,
                    const Array& dg, const Stream& stream);

/// For layer_norm if it `centres`, else for rms_norm. Each parameter that `options` has gets a gradient.
void norm_backward(const Array& x, const Array& g, const NormOptions& options, bool centres, const Array& dx,
                   const MaybeArray& dweight, const MaybeArray& dbias, const Stream& stream);
/// The same by the forward kernel's derived gradient, for a norm with a weight. A `tile` holds whole rows.
void derived_norm_backward(const Array& x, const Array& g, const NormOptions& options, bool centres, const Shape& tile,
                           const Array& dx, const Array& dweight, const MaybeArray& dbias, const Stream& stream);
/// For a norm with no weight.
void norm_second(const Array& x, const Array& g, const Array& of_dx, double eps, bool centres, bool repeatable,
                 const Array& dx, const Array& dg, const Stream& stream);

/// What attention gives, and its backward pass needs.
struct AttentionResults {
  Array out;
  MaybeArray log_sum_exp;
  /// For a mask of floats: what the log-sum-exp lost by rounding, like it in shape and type. Such a mask may hide a
  /// whole row with the lowest float, beside which the logarithm of the row's sum is lost altogether.
  MaybeArray remainder;
};
/// All are row-major. `dmask` has four axes, each of which is 1 or as long as in (B,H,L,S).
struct AttentionGradients {
  Array dq, dk, dv;
  MaybeArray dmask;
};
void attention_forward(const Array& q, const Array& k, const Array& v, const AttentionOptions& options,
                       const AttentionResults& results, const Stream& stream);
/// If it is `repeatable`, dq gets a kernel of its own in place of atomics.
void attention_backward(const Array& q, const Array& k, const Array& v, const AttentionOptions& options,
                        const AttentionResults& results, const Array& g, const MaybeArray& of_log_sum_exp,
                        bool repeatable, const AttentionGradients& gradients, const Stream& stream);

/// `log_sum_exp` is like `out`, and is all that the backward pass needs beside the arguments.
void cross_entropy_forward(const Array& logits, const Array& targets, CrossEntropyOptions options, const Array& out,
                           const MaybeArray& log_sum_exp, const Stream& stream);
/// The mean over the rows that are not ignored. One block works it out, so it is for few rows.
void mean_of_losses(const Array& losses, const Array& targets, int64_t ignore_index, const Array& out,
                    const Stream& stream);
void cross_entropy_backward(const Array& logits, const Array& targets, CrossEntropyOptions options,
                            const Array& log_sum_exp, const Array& g, const Array& dlogits, const Stream& stream);

void trilinear_backward(const Array& feats, const Array& points, const Array& g, const MaybeArray& dfeats,
                        const MaybeArray& dpoints, const Stream& stream);
void trilinear_second(const Array& feats, const Array& points, const Array& g, const Array& of_dfeats,
                      const Array& of_dpoints, const Array& dfeats, const Array& dpoints, const Array& dg,
                      const Stream& stream);

void grid_sample_backward(const Array& x, const Array& points, const Array& g, SampleOptions options, bool repeatable,
                          const MaybeArray& dx, const MaybeArray& dpoints, const Stream& stream);
/// The same by hand-written kernels, which are faster than the derived ones for linear interpolation.
void linear_sample_backward(const Array& x, const Array& points, const Array& g, SampleOptions options, bool repeatable,
                            const MaybeArray& dx, const MaybeArray& dpoints, const Stream& stream);
void grid_sample_second(const Array& x, const Array& points, const Array& g, const MaybeArray& of_dx,
                        const MaybeArray& of_dpoints, SampleOptions options, bool repeatable, const MaybeArray& dx,
                        const Array& dpoints, const Array& dg, const Stream& stream);

}  // namespace tegula::ops
