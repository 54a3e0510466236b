#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// Refuses arithmetic on a type that the chip has no instructions for. It changes nothing.
void check_types(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
