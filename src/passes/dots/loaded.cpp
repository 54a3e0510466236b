#include "passes/dots/loaded.h"

#include "ir/parameters.h"
#include "passes/infer/access_pattern.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

Loaded trace_to_load(const Function& function, Value operand, const std::vector<Contiguity>& contiguity,
                     const std::set<Value>& inputs) {
  const Op* op = function[operand].definition;
  if (op == nullptr) return {};
  if (op->code == Code::permute || op->code == Code::reshape) {
    Loaded loaded = trace_to_load(function, op->operands[0], contiguity, inputs);
    loaded.movements.push_back(op);
    if (op->code == Code::reshape) loaded.box.reset();
    if (loaded.load == nullptr) return {};
    auto last = static_cast<int>(function.shape(operand).size()) - 1;
    bool was_last = loaded.inner + 1 == std::ssize(function.shape(op->operands[0]));
    loaded.inner = op->code == Code::permute ? static_cast<int>(inverse_permutation(op->attributes)[loaded.inner])
                   : was_last                ? last
                                             : 0;
    if (!loaded.box) return loaded;
    std::swap(loaded.box->axes[0], loaded.box->axes[1]);
    loaded.box->inner = 1 - loaded.box->inner;
    return loaded;
  }
  if (op->code != Code::load || !inputs.contains(op->operands[0])) return {};
  if (!function[op->operands[1]].recomputable || !function[op->operands[2]].recomputable) return {};
  return {op,
          {},
          box_of(*op) ? std::optional(Box::of(function, box_of(*op))) : std::nullopt,
          function.shape(operand).empty() ? 0 : AccessPattern::of(function, *op, contiguity).axes_by_stride()[0]};
}

}  // namespace tegula::passes
