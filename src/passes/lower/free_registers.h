// Without launch bounds, ptxas aims at 32 registers, and gets there by waiting for some loads before it issues the
// rest. Where a thread has many loads to keep in flight, this pass asks for launch bounds that let ptxas use more.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void free_registers(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
