// A core copies each tile before it multiplies, so large ones pay, as long as they stay in its second cache and there
// are enough for all the cores.
#include <algorithm>
#include <thread>

#include "matmul_tiling.h"

namespace tegula::ops {
namespace {

/// The depth alone decides how sums are rounded, so it must not depend on the number of cores.
int64_t depth_for(int64_t size, DType dtype) {
  // Adding a step's product to the sums costs as much as this many more terms.
  constexpr int64_t step_cost = 16;
  auto cost = [&](int64_t depth) { return ceil_div(size, depth) * (depth + step_cost); };
  int64_t deepest = dtype == f64 ? 128 : 256;
  return std::ranges::min(std::array<int64_t, 4>{16, 64, 128, deepest}, {}, cost);
}

}  // namespace

MatmulPlan plan_matmul_for_cpu(const Array& a, const Array& b) {
  // Copying an element of an operand costs as much as this many multiply-adds.
  constexpr int64_t copy_cost = 16;
  static const int64_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  int64_t batches = 1, least = INT64_MAX;
  for (int axis = 0; axis + 2 < a.rank(); ++axis) batches *= a.size(axis);
  MatmulPlan plan{};
  plan.splits = 1;
  plan.tiling.k = depth_for(a.size(-1), a.dtype());
  for (int64_t m : {1, 8, 32, 64, 128, 192, 256}) {
    for (int64_t n : {16, 64, 128, 192, 256}) {
      int64_t waves = ceil_div(batches * ceil_div(a.size(-2), m) * ceil_div(b.size(-1), n), cores);
      int64_t cost = waves * (m * n + copy_cost * (m + n));
      if (cost >= least) continue;
      least = cost;
      plan.tiling.m = m;
      plan.tiling.n = n;
    }
  }
  return plan;
}

}  // namespace tegula::ops
