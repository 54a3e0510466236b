// In `total += sum(x, axis)` inside a loop, no iteration needs the sum itself. So each thread accumulates what it
// holds, and the threads combine their results once, after the loop. The same goes for minima and maxima.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// The reductions whose steps between threads can wait until their loop has ended. This needs no layouts.
std::set<const ir::Op*> find_deferrable_reductions(const ir::Function& function);

void defer_reductions(ir::Function& function);

}  // namespace tegula::passes
