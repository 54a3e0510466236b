#include "ir/parameters.h"

#include <algorithm>

namespace tegula::ir {

std::vector<const Op*> parameters_of(const Function& function) {
  std::vector<const Op*> parameters;
  for (const Op* op : function.body.ops) {
    if (is_parameter(op->code)) parameters.push_back(op);
  }
  auto key = [](const Op* op) {
    return std::tuple(op->code == Code::grid_reciprocal, op->attributes[0], op->code, op->attributes.back());
  };
  std::sort(parameters.begin(), parameters.end(), [&](const Op* a, const Op* b) { return key(a) < key(b); });
  return parameters;
}

bool writes_argument(const Function& function, int64_t argument) {
  bool writes = false;
  walk(function.body, [&](const Op& op) {
    if (effect_of(op.code) != Effect::writes) return;
    const Op* memory = function.defined_by(op.operands[0], Code::memory);
    writes = writes || (memory != nullptr && memory->attributes[0] == argument);
  });
  return writes;
}

int max_vector_width(const Function& function, Value memory) {
  const Op* argument = function.defined_by(memory, Code::memory);
  int bytes = argument != nullptr ? function.signature.arguments[argument->attributes[0]].alignment : vector_bytes;
  return std::max(bytes / size_of(function.dtype(memory)), 1);
}

std::set<Value> find_inputs(const Function& function) {
  std::set<Value> inputs;
  for (const Op* op : find_all(function.body, Code::memory)) {
    if (!writes_argument(function, op->attributes[0])) inputs.insert(op->result());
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
