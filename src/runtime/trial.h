#pragma once

#include "runtime/program.h"

namespace tegula::runtime {

/// The median seconds of a few runs on the GPU. What the program writes goes to copies, which each run gets afresh.
double time_on_copies(const Program& program, Call call, const Stream& stream);

}  // namespace tegula::runtime
