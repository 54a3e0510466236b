// The parts of `pipeline_loads`.
#pragma once

#include "ir/fragments.h"

namespace tegula::passes {

/// For each `async_load`, how many of its tiles are in shared memory at once.
using Stages = std::map<const ir::Op*, int64_t>;

/// The loads directly in a loop's body whose addresses are known iterations ahead.
std::vector<ir::Op*> prefetchable_loads(const ir::Function& function, const ir::Op& loop);
void pipeline_with_cp_async(ir::Function& function, const Stages& stages);

/// Moves what the host knows to the front, and puts the rest in a loop over the grid. Returns the rest.
ir::Region make_persistent(ir::Function& function);
/// What is computed from `index`.
std::set<ir::Value> varying_with(const ir::Region& region, ir::Value index);
/// The grid's index in which the two blocks of a pair differ.
ir::Value paired_index(const ir::Op& grid);
void specialise_warps(ir::Function& function, const ir::Target& target, const Stages& stages);

/// Turns an `async_load` into the tile in one slot of `buffer`.
void become_slot(ir::Builder& builder, ir::Op& load, ir::Value buffer, ir::Value slot);

}  // namespace tegula::passes
