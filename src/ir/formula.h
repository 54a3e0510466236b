// A function of scalars, such as the combiner of a scan: a list of elementwise steps. An operation holds it as text, so
// that it needs no region.
//
//   multiply f32 0 2, multiply f32 1 2, add f32 5 3 -> 4 6
//
// The inputs are numbered from 0, and then the steps' results. Here there are four inputs. "add" alone is short for one
// step on two inputs.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

struct Formula {
  struct Step {
    Code code;
    /// Of its result.
    DType dtype;
    std::vector<int> operands;
  };

  /// `inputs` gives the inputs' types. Empty if the text is no formula of those.
  static std::optional<Formula> parse(const std::string& text, const std::vector<DType>& inputs);
  static Formula of(const Function& function, const Scan& scan);
  static Formula of(const Function& function, const Reduce& reduce);
  std::string text() const;

  /// The operation, if the formula only applies a commutative one to its two inputs.
  std::optional<Code> only_operation() const;
  /// The type of a step's last operand, which is what `evaluate` needs.
  DType operand_type(const Step& step) const;

  /// Calls `apply(step, operands)` for each step, and gives the results.
  template <class T, class Apply>
  std::vector<T> run(std::vector<T> values, const Apply& apply) const {
    auto picked = [&](const std::vector<int>& numbers) {
      std::vector<T> some;
      some.reserve(numbers.size());
      for (int number : numbers) some.push_back(values[number]);
      return some;
    };
    for (const Step& step : steps) values.push_back(apply(step, picked(step.operands)));
    return picked(results);
  }

  std::vector<DType> inputs;
  std::vector<Step> steps = {};
  std::vector<int> results = {};
};

/// The inputs of the combiner of a scan or a reduction.
template <class T>
std::vector<T> combiner_inputs(std::vector<T> earlier, const std::vector<T>& later, const std::vector<T>& captured) {
  earlier.insert(earlier.end(), later.begin(), later.end());
  earlier.insert(earlier.end(), captured.begin(), captured.end());
  return earlier;
}

/// The types of those.
std::vector<DType> combiner_types(const Function& function, const Values& tiles, const Values& captured);

/// The scans or reductions that give different tiles of one result differ only in `gives`. This is what they share.
OpData giving_the_first(OpData op);

}  // namespace tegula::ir
