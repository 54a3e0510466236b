// What the host works out before each launch: the requirements and the grid. It is a short list of scalar steps.
#pragma once

#include "ir/arguments.h"

namespace tegula::runtime {

class LaunchPlan {
 public:
  /// `simplified` must outlive the plan.
  explicit LaunchPlan(const ir::Function& simplified);

  /// Fills in the grid. Returns the first `require` that does not hold, or null.
  const ir::Op* evaluate(ir::Arguments& arguments) const;

 private:
  struct Step {
    const ir::Op* op;
    DType from, to;
    /// Earlier steps.
    std::array<int, 3> operands;
  };
  int add_step(const ir::Function& function, ir::Value value, std::vector<int>& step_of);

  std::vector<Step> steps_;
  std::vector<std::pair<int, const ir::Op*>> requirements_;
  std::vector<int> extents_;
  const ir::Op* grid_ = nullptr;
};

}  // namespace tegula::runtime
