// How many registers a thread needs, and how many it has in a kernel with producer warps.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// An estimate of the 32-bit registers in which a thread holds tiles while the operations from `first` to `last` are
/// all running. It needs layouts, and leaves out `Thresholds::spare_registers`.
int64_t live_registers(const ir::Function& function, const ir::Op& first, const ir::Op& last);
/// For each loop, reduction and scan: the tiles that are needed after it has begun, and have registers of their own.
/// This needs no layouts.
std::map<const ir::Op*, ir::Values> find_held_tiles(const ir::Function& function);

/// A kernel with no dot may hold so much while its warps reduce a row that registers limit how many rows are in flight.
/// Its speed then depends on occupancy.
struct RegisterPressure {
  /// Whether the passes spare registers for it.
  bool is_high = false;
  /// Whether a cap on its registers would pay. That is so a little sooner if it has late loads.
  bool wants_cap = false;
  /// The first loop, branch, `threads` or scan, if any. A cap cannot allow for the registers that those need.
  const ir::Op* uncounted = nullptr;
  /// The words that a thread loads after the last reduction, as for a norm's weight and bias.
  int64_t late_words = 0;
};
RegisterPressure register_pressure(const ir::Function& function, const ir::Target& target);

/// Whether the tile needs no registers of its own, since each element is worked out where it is used: it is made of
/// broadcasts alone, as the sum of a row's offset and a column's is.
bool is_made_of_broadcasts(const ir::Function& function, ir::Value tile);
/// The registers that one tile takes. A tile with no layout takes none.
int64_t registers_of(const ir::Function& function, ir::Value tile);

/// The most that a thread has in a block of this size.
int register_budget(const ir::Target& target, int threads);
/// What each thread has at launch, before `setmaxnreg` moves most of the producers' registers to the consumers.
int64_t registers_at_entry(const ir::Target& target, int consumer_warps, int resident_blocks = 1);
/// The least that producers keep. Producers that copy by cp.async need more: `gathering_producer_registers`.
int64_t producer_registers(int consumer_warps);
inline constexpr int64_t gathering_producer_registers = 56;
/// What a consumer has once each producer has given up all but `kept`.
int64_t consumer_registers(const ir::Target& target, int consumer_warps, int64_t kept, int resident_blocks = 1);
/// What a consumer of this function has for tiles.
int64_t tile_registers(const ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
