// The distribution that suits an access: a vector in each thread, neighbouring lanes on neighbouring addresses, then
// warps, and what is left in further registers.
#pragma once

#include "ir/target.h"
#include "layout/distribution.h"
#include "passes/analysis/access_pattern.h"

namespace tegula::passes {

/// How far an axis may be spread over threads.
struct AxisLimit {
  /// Of its `thread_span`.
  int64_t span = INT64_MAX;
  int64_t lanes = warp_size;
  bool stays_in_warp = false;
  /// How many consecutive elements each thread takes before the axis is spread.
  int64_t run = 1;
  bool operator==(const AxisLimit&) const = default;
};
/// One for each axis, or none for no limits.
using AxisLimits = std::vector<AxisLimit>;

struct CoalescingOptions {
  int warps;
  AxisLimits limits = {};
  /// Whether a warp covers just one 128-byte line of the fastest axis before it spreads its lanes along the other axes.
  bool one_line_wide = false;
  int blocks = 1;
};

Distribution coalesced(const AccessPattern& pattern, const CoalescingOptions& options);

/// Enough warps to keep many loads in flight, but few enough that each thread still issues several.
/// A kernel that `only_moves_data` can afford more elements in each thread.
int suitable_warps(const AccessPattern& pattern, const AxisLimits& limits, bool only_moves_data = false);

struct ClusterShape {
  int blocks, warps;
};
/// Chooses the blocks of a cluster, and the warps of each, for a tile that may be too large for one block. `warps` is
/// the author's choice, or 0 for none.
ClusterShape suitable_cluster(const AccessPattern& pattern, const AxisLimits& limits, int least_blocks, int most_blocks,
                              int warps, const ir::Thresholds& thresholds);

}  // namespace tegula::passes
