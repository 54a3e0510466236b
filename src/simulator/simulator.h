// Runs the thread IR, the very program that a GPU gets, one warp at a time. It raises an Error, with the author's
// lines, for a race, a stray or misaligned access, a read of what was never written, and a barrier that is not met.
#pragma once

#include <map>

#include "ir/arguments.h"

namespace tegula::simulator {

inline constexpr int sector_bytes = 32;

/// Summed over every warp that ran one `read` or `write`.
struct AccessCounts {
  int64_t requests = 0;
  /// The different bytes that each request wanted.
  int64_t bytes = 0;
  int64_t sectors = 0, bank_conflicts = 0;

  AccessCounts& operator+=(const AccessCounts& other) {
    requests += other.requests;
    bytes += other.bytes;
    sectors += other.sectors;
    bank_conflicts += other.bank_conflicts;
    return *this;
  }
};
using Counts = std::map<const ir::Op*, AccessCounts>;

Counts simulate(const ir::Function& threads, const ir::Arguments& arguments);

/// One instruction of one warp.
struct Request {
  /// Each lane's address in bytes, if it takes part.
  std::array<std::optional<int64_t>, warp_size> addresses;
  int bytes;
};

/// How often a region runs.
struct Visits {
  /// By warps, in the sample.
  double sampled = 0;
  /// As estimated for the whole launch.
  double warps = 0, threads = 0;
};

struct Sample {
  Counts counts;
  std::map<const ir::Op*, Request> first_requests;
  /// For each load: the bytes that no load of the block uses, in the sectors that this load was the first to touch.
  std::map<const ir::Op*, int64_t> unused_bytes;
  std::map<const ir::Region*, Visits> visits;
};

/// Counts a few blocks from across the grid, and only the first iterations of their loops. It touches no argument's
/// memory, reading zeros instead, and checks nothing.
Sample sample(const ir::Function& threads, const ir::Arguments& arguments);

}  // namespace tegula::simulator
