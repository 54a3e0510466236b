#include "runtime/launch_plan.h"

#include "support/text.h"

namespace tegula::runtime {

using namespace ir;

LaunchPlan::LaunchPlan(const Function& simplified) : grid_(find_grid(simplified)) {
  std::vector<int> step_of(simplified.value_count(), -1);
  for (const Op* op : simplified.body.ops) {
    if (op->code == Code::require) requirements_.emplace_back(add_step(simplified, op->operands[0], step_of), op);
  }
  if (grid_ == nullptr) return;
  for (Value extent : grid_->operands) extents_.push_back(add_step(simplified, extent, step_of));
}

int LaunchPlan::add_step(const Function& function, Value value, std::vector<int>& step_of) {
  if (step_of[value.id] >= 0) return step_of[value.id];
  const Op& op = *function[value].definition;
  Step step{&op, function.dtype(op.operands.empty() ? value : op.operands.back()), function.dtype(value), {}};
  for (size_t i = 0; i < op.operands.size(); ++i) step.operands[i] = add_step(function, op.operands[i], step_of);
  steps_.push_back(step);
  return step_of[value.id] = static_cast<int>(steps_.size()) - 1;
}

const Op* LaunchPlan::evaluate(Arguments& arguments) const {
  thread_local std::vector<Number> scratch;
  std::vector<Number>& values = scratch;
  values.resize(std::max(values.size(), steps_.size()));
  for (size_t i = 0; i < steps_.size(); ++i) {
    const auto& [op, from, to, operands] = steps_[i];
    if (op->code == Code::constant) {
      values[i] = {op->attributes[0]};
    } else if (is_parameter(op->code)) {
      values[i] = parameter_value(*op, arguments);
    } else {
      values[i] = ir::evaluate(op->code, from, to, values[operands[0]], values[operands[1]], values[operands[2]]);
    }
  }
  for (auto [step, op] : requirements_) {
    if (values[step].bits == 0) return op;
  }
  arguments.grid_extents.clear();
  arguments.blocks = 1;
  for (int step : extents_) {
    if (arguments.grid_extents.emplace_back(values[step].bits) <= 0) arguments.blocks = 0;
  }
  for (int64_t extent : arguments.grid_extents) {
    if (__builtin_mul_overflow(arguments.blocks, extent, &arguments.blocks))
      fail_at(grid_->where, "this grid has more than 2^63 blocks");
  }
  return nullptr;
}

}  // namespace tegula::runtime
