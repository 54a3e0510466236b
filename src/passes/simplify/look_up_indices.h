// Turns the loads that give a gather's or a scatter's indices into lookups, in a kernel that runs loads ahead. The
// access's offsets and mask are then recomputable, like a window's, so it can be copied asynchronously and in any
// layout.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void look_up_indices(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
