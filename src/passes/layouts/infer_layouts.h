// Chooses the block's threads and gives each tile a distribution.
//
// Pins and dots fix their layouts first. Then the largest family without a distribution gets the one that suits its
// most demanding access, or a default if it has no access. Each choice propagates, forward and backward, through every
// operation that can keep it without moving data. This repeats until every family has one.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void infer_layouts(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
