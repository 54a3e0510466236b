// Removes each `warn_if`, and what only it uses. Only the simulator runs them. For a GPU this is the last pass, so that
// the two get the same program in every other respect.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void drop_warnings(ir::Function& function);

}  // namespace tegula::passes
