// Which tiles share a ring, and how many stages each ring gets. `build_rings` builds what this plans.
#pragma once

#include "ir/shared_format.h"
#include "ir/target.h"

namespace tegula::passes {

/// Tiles that are filled, taken and released together.
struct TileGroup {
  /// Each is an `async_load` or a `to_shared`.
  std::vector<ir::Op*> tiles;
  /// The first and the last operation of this region that use one of them. A prefetched group has neither, since it is
  /// held for the whole iteration.
  const ir::Region* region;
  const ir::Op *first, *last;
};

struct PlannedRing {
  ir::Filler filler;
  /// The innermost loop around its tiles, or null.
  const ir::Op* loop;
  /// Usually one. Several groups of equal tiles take turns in one ring where memory is short.
  std::vector<TileGroup> groups;
  int64_t stages = 1;
};

/// A tile that is in none of them has to be filled where it stands, by the warps that use it.
std::vector<PlannedRing> plan_rings(ir::Function& function, const ir::Target& target);

/// Sets each ring's stages, and how many persistent blocks share a multiprocessor. All the other shared buffers must
/// have been declared.
void choose_stages(ir::Function& function, const ir::Target& target, std::vector<PlannedRing>& rings);

/// The shared memory that is left if the rings get the stages that were asked for, or else two.
int64_t spare_shared_bytes(ir::Function& function, const ir::Target& target, std::vector<PlannedRing>& rings);

/// Whether copying this tile, whose window for TMA may be null, takes the producers' whole warpgroup.
bool needs_all_producers(const ir::Function& function, const ir::Target& target, ir::Value tile, ir::Value tma);

/// For each operation of the region, its phase: some work, and the dots that follow it. A loop or a branch that has
/// dots is a phase of its own.
std::vector<int> find_phases(const ir::Function& function, const ir::Region& region);

/// Whether `user`, or anything inside it, reads this tile or a transposed view of it.
bool reads_tile(const ir::Function& function, ir::Op& user, ir::Value tile);

/// Whether any wgmma reads this tile, or with `wgmma` false, anything else.
bool is_read_by(const ir::Function& function, ir::Value tile, bool wgmma);

}  // namespace tegula::passes
