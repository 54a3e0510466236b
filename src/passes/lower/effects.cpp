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
    OpData effect = op.with(scalars);
    // Several threads may hold an element. Only its owner prints or checks it, so that it is reported once.
    auto if_owned = [&](Value mask) { return lowering.without_padding(builder.both(mask, owns), distribution, index); };
    if (op.code == Code::print) effect.edit<Print>([&](Print& print) { print.mask = if_owned(print.mask); });
    if (op.code == Code::warn_if) effect.edit<WarnIf>([&](WarnIf& warn) { warn.condition = if_owned(warn.condition); });
    if (op.code == Code::expect) {
      effect.edit<Expect>([&](Expect& expect) {
        expect.condition = builder.apply(Code::bit_or, {expect.condition, builder.apply(Code::bit_not, {owns})});
      });
    }
    Op& added = builder.append(effect, types);
    results.insert(results.end(), added.results.begin(), added.results.end());
  }
  if (!results.empty()) lowering.set(op.result(), results);
}

}  // namespace tegula::passes
