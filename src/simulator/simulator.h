// Runs the thread IR, the very program that a GPU gets, one warp at a time. It raises an Error, with the author's
// lines, for a race, a stray or misaligned access, a read of what was never written, and a barrier that is not met.
#pragma once

#include <functional>
#include <map>

#include "ir/arguments.h"

namespace tegula::simulator {

inline constexpr int sector_bytes = 32, line_bytes = 128;

/// Summed over every warp that ran one `read` or `write`.
struct AccessCounts {
  int64_t requests = 0;
  /// The different bytes that each request wanted.
  int64_t bytes = 0;
  int64_t sectors = 0, bank_conflicts = 0;
  /// The cycles that they take in the load-store unit: one for each cache line, or for each pass over the banks.
  int64_t passes = 0;

  AccessCounts& operator+=(const AccessCounts& other) {
    requests += other.requests;
    bytes += other.bytes;
    sectors += other.sectors;
    bank_conflicts += other.bank_conflicts;
    passes += other.passes;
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
  /// For each atomic update of global memory: how often the whole launch updates its busiest cache line.
  std::map<const ir::Op*, double> busiest_line;
};

/// Copies bytes of an argument's memory to the host. It is asked only for bytes within the argument.
using ArgumentReader = std::function<void(int argument, const char* address, int bytes, void* to)>;

/// A dry run, which counts a few blocks from across the grid, and only the first iterations of their counted loops. It
/// writes to no argument, and checks nothing. Without `read`, loads give zeros.
Sample sample(const ir::Function& threads, const ir::Arguments& arguments, int64_t multiprocessors,
              const ArgumentReader& read);

}  // namespace tegula::simulator
