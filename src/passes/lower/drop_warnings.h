// Removes each `warn_if`, and what only it uses. Only the simulator runs them. It is the last pass to change any
// operation, so the simulator and a GPU get the same program in every other respect.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void drop_warnings(ir::Function& function);

}  // namespace tegula::passes
