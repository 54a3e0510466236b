// The reference for what a kernel means. It runs the trace as it was written, a tile at a time, with a flag for each
// absent element: it shares no pass with the compiler.
#pragma once

#include "ir/arguments.h"

namespace tegula::cpu {

/// It knows nothing of threads or shared memory.
bool can_interpret(const ir::Function& traced);
void interpret(const ir::Function& traced, const ir::Arguments& arguments);

}  // namespace tegula::cpu
