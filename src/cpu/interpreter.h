// The reference for what a kernel means. It runs the trace a tile at a time, with a flag for each absent element. The
// only pass that comes before it is `order_canonically`, which reorders operations and drops unused ones.
#pragma once

#include "ir/arguments.h"

namespace tegula::cpu {

/// False for a kernel with `threads`, inline PTX, or a shared, local or constant array. The runtime then runs the
/// kernel on the simulator, through the whole compiler, so its result is no independent reference.
bool can_interpret(const ir::Function& traced);
void interpret(const ir::Function& traced, const ir::Arguments& arguments);

}  // namespace tegula::cpu
