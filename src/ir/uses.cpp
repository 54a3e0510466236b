#include "ir/uses.h"

#include <algorithm>

namespace tegula::ir {

bool is_used_in(const Region& region, Value value) {
  auto uses = [&](const Op* op) {
    return std::count(op->operands.begin(), op->operands.end(), value) > 0 ||
           std::any_of(op->regions.begin(), op->regions.end(),
                       [&](const Region& inner) { return is_used_in(inner, value); });
  };
  return std::count(region.yields.begin(), region.yields.end(), value) > 0 ||
         std::any_of(region.ops.begin(), region.ops.end(), uses);
}

std::vector<int> count_uses(const Function& function) {
  std::vector<int> uses(function.value_count());
  walk(function.body, [&](const Op& op) {
    for (Value operand : op.operands) ++uses[operand.id];
    for (const Region& region : op.regions) {
      for (Value yielded : region.yields) ++uses[yielded.id];
    }
  });
  return uses;
}

}  // namespace tegula::ir
