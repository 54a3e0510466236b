// A core copies each tile before it multiplies, so deep and wide ones pay, as long as they stay in its second cache.
#include "matmul_tiling.h"

namespace tegula::ops {

MatmulPlan plan_matmul_for_cpu(const Array& a, const Array& b) {
  auto within = [](int64_t size, int64_t least, int64_t most) {
    return size > 2 * most / 3 ? most : size > least ? most / 4 : least;
  };
  MatmulPlan plan{};
  plan.tiling.m = within(a.size(-2), 6, 192);
  plan.tiling.n = within(b.size(-1), 16, 256);
  plan.tiling.k = within(a.size(-1), 16, 256);
  plan.splits = 1;
  return plan;
}

}  // namespace tegula::ops
