// Reading grids, loops and `threads`.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// The function's `grid`, at any depth. Null if it has none.
Op* find_grid(const Function& function);
/// The grid's fields. With no grid, every option has its default.
Grid grid_options(const Function& function);
/// What each block runs: the grid's region, or the whole body if there is no grid.
const Region& block_region(const Function& function);

/// Whether it has a dot, or a scan of several tiles. In a loop, such work needs the registers, so loads run ahead of it
/// through shared memory.
bool has_heavy_work(const Region& region);
/// Whether the kernel's loads may go through shared memory: for a dot, in a loop with heavy work, or on request.
bool pipelines_loads(const Function& function);

/// Whether the author has declared rings, and `build_own_rings` has not yet built them.
bool has_own_rings(const Function& function);

/// The operations inside `threads` regions.
std::set<const Op*> thread_level_ops(const Function& function);

/// For each operation, the one whose region it stands in. Those in the function's body have no entry.
std::map<const Op*, const Op*> find_owners(const Function& function);

inline Value index_of(const Op& loop) { return loop.body().arguments.front(); }
/// The arguments of a loop's body but the index.
Values carried_arguments(const Op& loop);
/// The values that stand for one variable of a loop.
struct Carried {
  Value initial, argument, next, result;
};
std::vector<Carried> carried_by(const Op& loop);
/// The values that may differ between the loop's iterations, or within one.
std::set<Value> variants_of(const Op& loop);
/// Whether its bounds follow from loaded data, as those of a sparse row do.
bool is_ragged(const Function& function, const Op& loop);
/// The condition of the loop's `last_iteration`, or null if the loop never ends early.
Value stop_condition(const Op& loop);

}  // namespace tegula::ir
