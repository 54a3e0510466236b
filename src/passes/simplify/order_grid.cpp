#include "passes/simplify/order_grid.h"

#include <algorithm>
#include <cstdlib>

#include "ir/access.h"
#include "ir/control.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// How much each value grows when `index` grows by 1, where that is a constant.
std::vector<std::optional<int64_t>> slopes_along(const Function& function, Value index) {
  std::vector<std::optional<int64_t>> slopes(function.value_count(), 0);
  slopes[index.id] = 1;
  walk(function.body, [&](const Op& op) {
    if (!is_elementwise(op.code) && !is_movement(op.code)) return;
    std::optional<int64_t> a = slopes[op.operands.front().id], b = slopes[op.operands.back().id];
    std::optional<Number> factor = function.constant(op.operands.back());
    std::optional<int64_t>& slope = slopes[op.result().id];
    if (is_movement(op.code) || op.code == Code::cast) {
      slope = a;
    } else if (a && b && (op.code == Code::add || op.code == Code::subtract)) {
      slope = evaluate(op.code, i64, i64, {*a}, {*b}).bits;
    } else if (a && factor && op.code == Code::multiply) {
      slope = evaluate(op.code, i64, i64, {*a}, *factor).bits;
    } else if (a != 0 || b != 0) {
      slope.reset();
    }
  });
  return slopes;
}

}  // namespace

void order_grid(Function& function) {
  Op* grid = find_grid(function);
  // Find the offsets of the largest store.
  Value offsets;
  walk(function.body, [&](const Op& op) {
    if (effect_of(op.code) != Effect::writes) return;
    Value candidate = Access(op).offsets;
    if (!offsets || product(function.shape(candidate)) > product(function.shape(offsets))) offsets = candidate;
  });
  if (grid == nullptr || !offsets) return;
  Shape steps;
  for (Value index : grid->body().arguments) {
    int64_t slope = slopes_along(function, index)[offsets.id].value_or(0);
    // An axis whose step is unknown, or that does not move the store, goes last.
    steps.push_back(slope == 0 || slope == INT64_MIN ? INT64_MAX : std::abs(slope));
  }
  grid->edit<Grid>([&](Grid& form) {
    std::stable_sort(form.order.begin(), form.order.end(), [&](int64_t a, int64_t b) { return steps[a] < steps[b]; });
  });
}

}  // namespace tegula::passes
