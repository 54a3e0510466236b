#include "language/combiners.h"

namespace tegula::detail {

ir::Region record_combiner(Trace& trace, const ir::Values& models, const Combiner& combine) {
  ir::Values inputs = trace.begin_function(ir::combiner_inputs(models, models, {})), outputs;
  std::array<std::vector<Tile>, 2> sides;
  for (size_t i = 0; i < inputs.size(); ++i) sides[i / models.size()].push_back(trace.wrap(inputs[i]));
  for (const Tile& result : combine(sides[0], sides[1])) outputs.push_back(trace.read(result));
  return trace.end_function(outputs);
}

ir::Values captured_by(const ir::Region& recorded) {
  std::set<ir::Value> known(recorded.arguments.begin(), recorded.arguments.end());
  ir::Values captured;
  auto capture = [&](const ir::Values& used) {
    for (ir::Value value : used) {
      if (known.insert(value).second) captured.push_back(value);
    }
  };
  for (const ir::Op* op : recorded.ops) {
    capture(op->operands);
    known.insert(op->results.begin(), op->results.end());
  }
  capture(recorded.yields);
  return captured;
}

ir::Formula formula_of(const ir::Function& function, const ir::Region& recorded) {
  ir::Formula formula;
  std::map<ir::Value, int> numbers;
  for (ir::Value input : ir::combiner_inputs(recorded.arguments, {}, captured_by(recorded))) {
    numbers.emplace(input, numbers.size());
    formula.inputs.push_back(function.dtype(input));
  }
  auto numbers_of = [&](const ir::Values& values) {
    std::vector<int> found;
    for (ir::Value value : values) found.push_back(numbers.at(value));
    return found;
  };
  for (const ir::Op* op : recorded.ops) {
    if (is_movement(op->code)) {
      numbers[op->result()] = numbers.at(op->operands.front());
    } else {
      numbers[op->result()] = static_cast<int>(formula.inputs.size() + formula.steps.size());
      formula.steps.push_back({op->code, function.dtype(op->result()), numbers_of(op->operands)});
    }
  }
  formula.results = numbers_of(recorded.yields);
  return formula;
}

}  // namespace tegula::detail
