// The passes, in order.
#pragma once

#include "ir/target.h"
#include "passes/dots/feed_dots.h"
#include "passes/plan_conversions.h"

namespace tegula::passes {

/// The part that is the same for every device. It raises the language's remaining errors.
struct Prepared {
  /// In canonical order, and otherwise as it was written: what the reference interpreter runs.
  ir::Function traced;
  /// Simplified with no regard for edges: good for its requirements and its grid.
  ir::Function simplified;
  /// With offsets and masks.
  ir::Function masked;
};
Prepared prepare(ir::Function traced);

struct Compiled {
  /// Tiles with their distributions, shared buffers and barriers.
  ir::Function tiles;
  ir::Function threads;
  std::vector<ConversionNote> conversions;
  std::vector<DotNote> dots;
};
struct CompileOptions {
  /// For the simulator: see drop_warnings.h.
  bool keeps_warnings = false;
};
Compiled compile(const ir::Function& masked, const ir::Target& target, const CompileOptions& options = {});

}  // namespace tegula::passes
