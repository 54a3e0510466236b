#include "passes/dots/foresight.h"

#include <algorithm>

#include "ir/parameters.h"

namespace tegula::passes {

using namespace ir;

Foresight::Foresight(const Function& function, const Region& region) : function_(function) {
  auto note_arguments = [&](const Region& each) {
    inside_.insert(each.arguments.begin(), each.arguments.end());
    if (!each.arguments.empty()) unknowable_.insert(each.arguments.begin() + 1, each.arguments.end());
  };
  note_arguments(region);
  std::set<Value> inputs = find_inputs(function);
  walk(region, [&](const Op& op) {
    for (const Region& inner : op.regions) note_arguments(inner);
    inside_.insert(op.results.begin(), op.results.end());
    if (op.results.empty() || op.code == Code::grid) return;
    bool is_repeatable =
        effect_of(op.code) == Effect::none || (op.code == Code::load && inputs.contains(op.operands[0]));
    // A scalar that comes out of a tile is caught by its operand.
    auto is_known = [&](Value value) { return can_foresee(value); };
    if (!is_repeatable || !function[op.result()].recomputable ||
        !std::all_of(op.operands.begin(), op.operands.end(), is_known))
      unknowable_.insert(op.results.begin(), op.results.end());
  });
}

bool Foresight::can_foresee(Value value) const { return !unknowable_.contains(value) && function_[value].recomputable; }

void Foresight::assume(const Values& indices, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) built_[indices[i]] = values[i];
}

Value Foresight::foresee(Builder& builder, Value value) {
  if (auto found = built_.find(value); found != built_.end()) return found->second;
  if (!inside_.contains(value)) return value;
  const Op& op = *function_[value].definition;
  Values operands = foresee(builder, op.operands);
  return built_[value] = op.code == Code::load
                             ? builder.append(op.code, operands, {}, {function_.type(value)}).result()
                             : builder.intern(op.code, function_.type(value), operands, op.attributes);
}

Values Foresight::foresee(Builder& builder, const Values& values) {
  Values built;
  for (Value value : values) built.push_back(foresee(builder, value));
  return built;
}

}  // namespace tegula::passes
