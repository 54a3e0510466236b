// The launch has checked each `require` and `constant_size`, so the device may take them as true. Equal sizes become
// one value, which merges their masks. Known sizes become constants, and so do the packed strides outside them.
// Bounds on a size remove the masks of the elements that are always, or never, inside.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void assume_requirements(ir::Function& function);

}  // namespace tegula::passes
