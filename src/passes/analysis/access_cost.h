// What a tile's access costs one warp, roughly in cycles of the load-store unit. Found by listing warp 0's addresses.
#pragma once

#include <functional>
#include <vector>

#include "layout/distribution.h"

namespace tegula::passes {

inline constexpr int cache_line_bytes = 128;

/// For each register, the element offset in each lane, or `no_address` for a lane that takes no part.
using WarpAddresses = std::vector<std::array<int64_t, warp_size>>;
inline constexpr int64_t no_address = INT64_MIN;

/// Leaves out padding and registers that repeat another's addresses. In a store, an element that several threads hold
/// counts only for its owner.
WarpAddresses warp_addresses(const Distribution& distribution, bool stores,
                             const std::function<int64_t(const Shape& coordinates)>& address_of);

struct GlobalCost {
  int64_t instructions = 0;
  /// Summed over the instructions.
  int64_t cache_lines = 0;
  /// Traffic to L2 is counted in pairs of sectors, since one sector costs as much as two adjacent ones.
  int64_t sector_pairs = 0;

  int64_t cycles() const { return instructions + cache_lines + 2 * sector_pairs; }
};
GlobalCost global_cost(const WarpAddresses& addresses, int element_bytes, int max_width, bool stores);
/// Summed over the registers, if each has an instruction of its own.
int64_t sectors_touched(const WarpAddresses& addresses, int element_bytes);

struct SharedCost {
  int64_t cycles = 0;
  /// The part of `cycles` that goes to bank conflicts.
  int64_t conflicts = 0;
};
SharedCost shared_cost(const WarpAddresses& addresses, int element_bytes, int max_width);

}  // namespace tegula::passes
