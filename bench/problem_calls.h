// Makes a problem's arrays on the GPU, calls its operation, and checks the result.
#pragma once

#include "cases.h"
#include "problems.h"
#include "tegula/stream.h"

namespace tegula::bench {

Arrays arrays_for(const Problem& problem, uint32_t seed);
void run_problem(const Problem& problem, const Arrays& x, const Stream& stream);
/// Throws unless the result's first and last corners agree with the f64 reference. `who` has written it.
void check_corners(const Problem& problem, const Arrays& arrays, const char* who);

}  // namespace tegula::bench
