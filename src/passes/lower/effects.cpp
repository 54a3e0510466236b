#include "passes/lower/lowering.h"

namespace tegula::passes {

using namespace ir;

void lower_effect(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  Distribution distribution = lowering.source.distribution(op.results.empty() ? op.operands.back() : op.result());
  std::vector<Values> operands;
  for (Value operand : op.operands) operands.push_back(lowering.elements(operand, distribution));
  Value owns = lowering.owns(distribution);
  std::vector<Type> types;
  for (Value result : op.results) types.push_back({lowering.source.dtype(result)});
  Values results;
  for (int index = 0; index < distribution.registers(); ++index) {
    Values scalars;
    for (const Values& operand : operands) scalars.push_back(operand[index]);
    if (op.code == Code::print || op.code == Code::warn_if)
      scalars[0] = lowering.without_padding(builder.both(scalars[0], owns), distribution, index);
    if (op.code == Code::expect)
      scalars[0] = builder.apply(Code::bit_or, {scalars[0], builder.apply(Code::bit_not, {owns})});
    Op& added = builder.append(op.code, scalars, op.attributes, types);
    added.text = op.text;
    results.insert(results.end(), added.results.begin(), added.results.end());
  }
  if (!results.empty()) lowering.set(op.result(), results);
}

}  // namespace tegula::passes
