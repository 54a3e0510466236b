// Brings independent wgmmas together into runs (see runs.h), so that the tensor cores get more work for each wait. A
// later dot moves up to an earlier one, with whatever computes its operands, if the registers hold both results.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void group_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
