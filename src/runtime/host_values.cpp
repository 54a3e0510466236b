#include "runtime/host_values.h"

namespace tegula::runtime {

using namespace ir;

int HostValues::add(const Function& function, Value value) {
  if (places_.contains(value)) return places_[value];
  const Op& op = *function[value].definition;
  Step step{op.code, function.dtype(op.operands.empty() ? value : op.operands.back()), function.dtype(value)};
  if (op.code == Code::constant) step.constant = {op.as<Constant>().bits};
  if (is_parameter(op.code)) step.parameter.emplace(op);
  for (size_t i = 0; i < op.operands.size(); ++i) step.operands[i] = add(function, op.operands[i]);
  steps_.push_back(step);
  return places_[value] = static_cast<int>(steps_.size()) - 1;
}

const std::vector<Number>& HostValues::evaluate(const Arguments& arguments) const {
  thread_local std::vector<Number> scratch;
  std::vector<Number>& values = scratch;
  values.resize(std::max(values.size(), steps_.size()));
  for (size_t i = 0; i < steps_.size(); ++i) {
    const auto& [code, from, to, constant, parameter, operands] = steps_[i];
    if (code == Code::constant) {
      values[i] = constant;
    } else if (parameter) {
      values[i] = parameter_value(*parameter, arguments);
    } else {
      values[i] = ir::evaluate(code, from, to, values[operands[0]], values[operands[1]], values[operands[2]]);
    }
  }
  return values;
}

}  // namespace tegula::runtime
