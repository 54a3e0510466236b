// Runs a ring ahead with no producer warps. With n stages, each iteration starts the copies of the iteration n - 1
// further on, and a prologue starts the first n - 1. All threads copy by cp.async, and one barrier in each iteration
// says both that the oldest stage is full and that the stage before it is empty.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void prefetch_in_loops(ir::Function& function);

}  // namespace tegula::passes
