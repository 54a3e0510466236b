// A run is a stretch of wgmmas with no work between them. Its dots start one after another, share one wait, and share
// one turn in a ping-pong.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// Whether the consumers do more for `op` than start a wgmma, follow a ring, or work out an index.
bool is_work(const ir::Function& function, const ir::Op& op);

/// The places of a run's first and last dot among its region's operations.
struct Run {
  size_t first, last;
};
std::vector<Run> find_runs(const ir::Function& function, const ir::Region& region);

/// Whether there is work among the region's operations from `begin` up to `end`.
bool has_work(const ir::Function& function, const ir::Region& region, size_t begin, size_t end);

}  // namespace tegula::passes
