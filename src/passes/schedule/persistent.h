// Persistent blocks: each loops over its share of the grid, so its producers can load for the next index while its
// consumers finish this one.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// Leaves in the function's body only the rings and what the host knows. Returns the rest, inside a loop over the grid.
ir::Region make_persistent(ir::Function& function);
/// What is computed from `index`.
std::set<ir::Value> varying_with(const ir::Region& region, ir::Value index);
/// The grid's index in which the two blocks of a pair differ.
ir::Value paired_index(const ir::Op& grid);

}  // namespace tegula::passes
