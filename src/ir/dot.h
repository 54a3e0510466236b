#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// The parts of a `dot`'s attributes.
enum DotAttribute : uint8_t {
  dot_tf32,
  /// From `resolve_edges` on, for a and then b: 1 if its absent rows or columns stay absent, and so may hold anything.
  dot_keeps_edges,
  /// From `plan_dots` on.
  dot_unit = 3,
  dot_warps_down,
  dot_warps_across,
};

/// What does the multiplying.
enum class DotUnit : uint8_t { scalar, warp, warpgroup };

}  // namespace tegula::ir
