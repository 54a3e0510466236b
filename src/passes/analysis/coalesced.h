// The distribution that suits an access: a vector in each thread, neighbouring lanes on neighbouring addresses, then
// warps, and what is left in further registers.
#pragma once

#include "ir/target.h"
#include "layout/distribution.h"
#include "passes/analysis/access_pattern.h"

namespace tegula::passes {

struct CoalescingOptions {
  int warps;
  /// For each axis, a limit on its `thread_span`. Empty for no limits.
  Shape span_limits = {};
  /// Whether a warp covers just one 128-byte line of the fastest axis before it spreads its lanes along the other axes.
  bool one_line_wide = false;
  int blocks = 1;
};

Distribution coalesced(const AccessPattern& pattern, const CoalescingOptions& options);

/// Enough warps to keep many loads in flight, but few enough that each thread still issues several.
int suitable_warps(const AccessPattern& pattern, const Shape& span_limits);

struct ClusterShape {
  int blocks, warps;
};
/// Chooses the blocks of a cluster, and the warps of each, for a tile that may be too large for one block. `warps` is
/// the author's choice, or 0 for none.
ClusterShape suitable_cluster(const AccessPattern& pattern, int least_blocks, int most_blocks, int warps,
                              const ir::Thresholds& thresholds);

}  // namespace tegula::passes
