// Works out, before a launch, the scalars that depend only on the arguments.
#pragma once

#include <map>

#include "ir/arguments.h"

namespace tegula::runtime {

class HostValues {
 public:
  /// Returns the value's place in what `evaluate` gives. `function` must outlive this object.
  int add(const ir::Function& function, ir::Value value);
  /// The result is valid until this thread next calls `evaluate`.
  const std::vector<ir::Number>& evaluate(const ir::Arguments& arguments) const;

 private:
  /// A constant, a parameter or an elementwise operation, decoded once so that a launch need not.
  struct Step {
    ir::Code code;
    DType from, to;
    ir::Number constant = {};
    std::optional<ir::Parameter> parameter = {};
    /// Earlier steps.
    std::array<int, 3> operands = {};
  };
  std::vector<Step> steps_;
  std::map<ir::Value, int> places_;
};

}  // namespace tegula::runtime
