#pragma once

#include "common.h"

namespace tegula::ops {

struct MatmulTiling {
  int64_t m, n, k;
  /// `is_generic`: whether the tiles were tuned for `generic_dots`. Such a tile of one row takes no dot at all.
  bool paired, is_generic;
  bool operator==(const MatmulTiling&) const = default;
};

struct MatmulPlan {
  MatmulTiling tiling;
  /// Parts of K that different blocks sum.
  int64_t splits;
};

/// The plan that is expected to be fastest. `a` and `b` have the same batches.
MatmulPlan plan_matmul(const Array& a, const Array& b, bool tf32);

/// For a device that `compiles_for_cpu`.
MatmulPlan plan_matmul_for_cpu(const Array& a, const Array& b);

}  // namespace tegula::ops
