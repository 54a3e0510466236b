// Gives each shared buffer an offset. Buffers that are never in use together share memory. Refuses a kernel that needs
// more than the chip has.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void place_shared(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
