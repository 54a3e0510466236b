// The backward passes of the shipped operations, for the Python package. `g` is the gradient of a result. Each function
// fills arrays that its caller made, and trusts their shapes as far as its kernel's requirements do not check them.
#pragma once

#include "common.h"

namespace tegula::ops {

using MaybeArray = std::optional<Array>;

/// Sums `x` (A,N,B) over its middle axis, in the same order in every run.
void sum_middle(const Array& x, const Array& out, const Stream& stream);
void fill_with_zeros(const Array& x, const Stream& stream);

/// All are (rows, length). `y` is softmax's result.
void softmax_backward(const Array& y, const Array& g, const Array& dx, const Stream& stream);
/// For layer_norm if it `centres`, else for rms_norm.
void norm_backward(const Array& x, const Array& g, const NormOptions& options, bool centres, const Array& dx,
                   const MaybeArray& dweight, const MaybeArray& dbias, const Stream& stream);

void trilinear_backward(const Array& feats, const Array& points, const Array& g, const MaybeArray& dfeats,
                        const MaybeArray& dpoints, const Stream& stream);
/// `of_dfeats` and `of_dpoints` are the gradients of trilinear_backward's results.
void trilinear_second(const Array& feats, const Array& points, const Array& g, const Array& of_dfeats,
                      const Array& of_dpoints, const Array& dfeats, const Array& dpoints, const Array& dg,
                      const Stream& stream);

/// If `repeatable`, `dx` is summed in 64-bit fixed point, where the order of additions does not matter.
void grid_sample_backward(const Array& x, const Array& points, const Array& g, SampleOptions options, bool repeatable,
                          const MaybeArray& dx, const MaybeArray& dpoints, const Stream& stream);

}  // namespace tegula::ops
