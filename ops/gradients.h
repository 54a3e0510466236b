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
