// Chooses the loads that go to shared memory asynchronously, and makes each an `async_load`. A load gets one tile
// there, whatever becomes of it: dots read that tile or its transpose, and any other user loads from it into registers.
//
// It takes every operand that comes straight from an input. It also takes the other loads in a loop that has a dot, or
// in any loop if the author asks for stages, provided that they can run ahead and that there is room.
//
// A first operand that stays in registers is pinned to the layout that the tensor cores need.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void promote_loads(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
