// The bodies of a plan's kernels, in the order in which they run. Each writes itself into the current trace.
#pragma once

#include "autodiff/plan.h"

namespace tegula::autodiff {

/// Clears the gradients that are stored, if the forward kernel has not loaded all of their elements. Usually it has,
/// and this has no blocks.
void write_zeros(const Routes& routes, const Arrangement& arrangement);
/// A sweep that writes no gradient. It finds the number of terms in each fixed-point gradient, and the largest.
void write_bounds(const Routes& routes, const Arrangement& arrangement);
void write_gradients(const Routes& routes, const Arrangement& arrangement);
/// Converts the fixed-point gradients.
void write_floats(const Routes& routes, const Arrangement& arrangement);

}  // namespace tegula::autodiff
