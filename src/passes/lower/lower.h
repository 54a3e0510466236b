// Turns the block's program on tiles into one thread's program on registers: the thread IR.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void lower(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
