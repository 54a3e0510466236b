// Indices are i64 in the language, so that no kernel can overflow them. This pass narrows to 32 bits the arithmetic
// whose range is known to fit, and the offsets into tensors that are known to be small.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void narrow_integers(ir::Function& function);

}  // namespace tegula::passes
