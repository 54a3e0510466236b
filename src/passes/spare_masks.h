// Makes a loop of products pay for its masks only on the trips that need them.
//
// The arithmetic from a mask up to the next product or access is built twice, under a branch on one scalar: once as it
// is, and once for a tile that lies wholly inside. The scalar comes from the least and the greatest index in the tile.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void spare_masks(ir::Function& function);

}  // namespace tegula::passes
