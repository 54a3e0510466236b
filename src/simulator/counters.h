// What one request costs the memory system.
#pragma once

#include "simulator/arithmetic.h"
#include "simulator/simulator.h"

namespace tegula::simulator {

using LaneAddresses = std::array<int64_t, warp_size>;

/// `addresses` are in bytes, and each of `lanes` takes `bytes` from there.
AccessCounts count_request(ir::Space space, const LaneAddresses& addresses, LaneMask lanes, int bytes);

}  // namespace tegula::simulator
