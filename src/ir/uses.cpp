#include "ir/uses.h"

#include <algorithm>

namespace tegula::ir {

bool is_used_by(const Op& user, Value value) {
  auto uses = [&](const Region& inner) { return is_used_in(inner, value); };
  return std::count(user.operands.begin(), user.operands.end(), value) > 0 ||
         std::any_of(user.regions.begin(), user.regions.end(), uses);
}

bool is_used_in(const Region& region, Value value) {
  return std::count(region.yields.begin(), region.yields.end(), value) > 0 ||
         std::any_of(region.ops.begin(), region.ops.end(), [&](const Op* op) { return is_used_by(*op, value); });
}

std::set<Value> with_ingredients(const Function& function, Values values) {
  std::set<Value> found;
  while (!values.empty()) {
    Value value = values.back();
    values.pop_back();
    const Op* op = function[value].definition;
    if (found.insert(value).second && op != nullptr && (is_elementwise(op->code) || is_movement(op->code)))
      values.insert(values.end(), op->operands.begin(), op->operands.end());
  }
  return found;
}

std::set<Value> values_defined_in(const Region& region) {
  std::set<Value> values(region.arguments.begin(), region.arguments.end());
  walk(region, [&](const Op& op) {
    values.insert(op.results.begin(), op.results.end());
    for (const Region& inner : op.regions) values.insert(inner.arguments.begin(), inner.arguments.end());
  });
  return values;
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
