// A tile's distribution may suit its arithmetic, or another access, and not this load or store. Where it pays, the
// access is done in a distribution of its own, with a conversion in between. Packed axes then count as one, so that
// rows of 3 elements still move in 16-byte vectors.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void coalesce_accesses(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
