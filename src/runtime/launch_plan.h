// What the host works out before each launch: the requirements and the grid. It is a short list of scalar steps.
#pragma once

#include "runtime/host_values.h"

namespace tegula::runtime {

class LaunchPlan {
 public:
  /// `simplified` must outlive the plan.
  explicit LaunchPlan(const ir::Function& simplified);

  /// Fills in the grid. Returns the first `require` that does not hold, or null.
  const ir::Op* evaluate(ir::Arguments& arguments) const;

 private:
  HostValues values_;
  std::vector<std::pair<int, const ir::Op*>> requirements_;
  std::vector<int> extents_;
  const ir::Op* grid_ = nullptr;
};

}  // namespace tegula::runtime
