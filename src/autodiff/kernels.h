// The bodies of a stage's kernels, in the order in which they run. Each writes itself into the current trace.
#pragma once

#include "autodiff/arrangement.h"

namespace tegula::autodiff {

/// The stage whose kernel is being written.
struct Writing {
  const Saveable& kernel;
  const Routes& routes;
  const Positions& positions;
};

/// Clears the gradients that are stored, if the forward kernel has not loaded all of their elements. Usually it has,
/// and this has no blocks.
void write_zeros(const Writing& stage);
/// Sets the flag unless each of the segments ends before the next one starts.
void write_overlaps(const Writing& stage);
/// A sweep that writes no gradient. It finds the number of terms in each fixed-point gradient, and the largest.
void write_bounds(const Writing& stage);
void write_gradients(const Writing& stage);
/// Adds up the parts of the weights' gradients, and converts them.
void write_totals(const Writing& stage);
/// Converts the fixed-point gradients.
void write_floats(const Writing& stage);

}  // namespace tegula::autodiff
