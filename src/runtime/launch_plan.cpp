#include "runtime/launch_plan.h"

#include "ir/control.h"
#include "support/text.h"

namespace tegula::runtime {

using namespace ir;

LaunchPlan::LaunchPlan(const Function& simplified) : grid_(find_grid(simplified)) {
  for (const Op* op : find_all(simplified.body, Code::require))
    requirements_.emplace_back(values_.add(simplified, op->as<Require>().condition), op);
  if (grid_ == nullptr) return;
  for (Value extent : grid_->as<Grid>().extents) extents_.push_back(values_.add(simplified, extent));
}

const Op* LaunchPlan::evaluate(Arguments& arguments) const {
  const std::vector<Number>& values = values_.evaluate(arguments);
  for (auto [step, op] : requirements_) {
    if (values[step].bits == 0) return op;
  }
  arguments.grid_extents.clear();
  arguments.blocks = 1;
  for (int step : extents_) {
    if (arguments.grid_extents.emplace_back(values[step].bits) <= 0) arguments.blocks = 0;
  }
  for (int64_t extent : arguments.grid_extents) {
    if (__builtin_mul_overflow(arguments.blocks, extent, &arguments.blocks))
      fail_at(grid_->where, "this grid has more than 2^63 blocks");
  }
  return nullptr;
}

}  // namespace tegula::runtime
