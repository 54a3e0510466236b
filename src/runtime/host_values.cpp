#include "runtime/host_values.h"

namespace tegula::runtime {

using namespace ir;

int HostValues::add(const Function& function, Value value) {
  if (places_.contains(value)) return places_[value];
  const Op& op = *function[value].definition;
  Step step{&op, function.dtype(op.operands.empty() ? value : op.operands.back()), function.dtype(value), {}};
  for (size_t i = 0; i < op.operands.size(); ++i) step.operands[i] = add(function, op.operands[i]);
  steps_.push_back(step);
  return places_[value] = static_cast<int>(steps_.size()) - 1;
}

const std::vector<Number>& HostValues::evaluate(const Arguments& arguments) const {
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
  return values;
}

}  // namespace tegula::runtime
