#include "ir/parameters.h"

#include <algorithm>

#include "ir/access.h"

namespace tegula::ir {

Parameter::Parameter(const Op& op) : code(op.code), value(op.result()) {
  if (has_form<Argument>(code)) {
    argument = op.as<Argument>().argument;
  } else if (has_form<ArgumentAxis>(code)) {
    argument = op.as<ArgumentAxis>().argument;
    axis = op.as<ArgumentAxis>().axis;
  } else if (has_form<Extent>(code)) {
    argument = op.as<Extent>().argument;
    is_second = op.as<Extent>().is_end;
  } else {
    axis = op.as<GridReciprocal>().axis;
    is_second = op.as<GridReciprocal>().is_shift;
  }
}

std::vector<Parameter> parameters_of(const Function& function) {
  std::vector<Parameter> parameters;
  walk(function.body, [&](const Op& op) {
    if (is_parameter(op.code)) parameters.emplace_back(op);
  });
  auto key = [](const Parameter& each) {
    return std::tuple(each.argument == unset, each.argument, each.code, each.axis, each.is_second);
  };
  std::sort(parameters.begin(), parameters.end(), [&](const auto& a, const auto& b) { return key(a) < key(b); });
  return parameters;
}

bool writes_argument(const Function& function, int64_t argument) {
  bool writes = false;
  walk(function.body, [&](const Op& op) {
    if (effect_of(op.code) == Effect::writes && argument_number(function, accessed_memory(op)) == argument)
      writes = true;
  });
  return writes;
}

bool reads_argument(const Function& function, int64_t argument) {
  bool reads = false;
  walk(function.body, [&](const Op& op) {
    if ((op.code == Code::load || op.code == Code::atomic) &&
        argument_number(function, accessed_memory(op)) == argument)
      reads = true;
  });
  return reads;
}

int max_vector_width(const Function& function, Value memory) {
  std::optional<int> argument = argument_number(function, memory);
  int bytes = argument ? function.signature.arguments[*argument].alignment : vector_bytes;
  return std::max(bytes / size_of(function.dtype(memory)), 1);
}

std::set<Value> find_inputs(const Function& function) {
  std::set<Value> inputs;
  for (const Op* op : find_all(function.body, Code::memory)) {
    if (!writes_argument(function, op->as<Argument>().argument)) inputs.insert(op->result());
  }
  return inputs;
}

bool is_known_on_host(const Function& function, Value value) {
  std::set<Value> seen;
  for (Values pending{value}; !pending.empty();) {
    Value next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const Op* op = function[next].definition;
    if (op == nullptr || !function.shape(next).empty()) return false;
    if (op->code != Code::constant && !is_parameter(op->code) && !is_elementwise(op->code)) return false;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return true;
}

}  // namespace tegula::ir
