// Mask elision: makes a loop with a dot pay for its masks only on the iterations that need them.
//
// The arithmetic from a mask up to the next dot or access is built twice, under a branch on one scalar: once as it is,
// for edge tiles, and once without the mask, for inner tiles, which lie wholly inside it. The scalar comes from the
// least and the greatest index in the tile.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void elide_masks(ir::Function& function);

}  // namespace tegula::passes
