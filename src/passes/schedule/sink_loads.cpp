#include "passes/schedule/sink_loads.h"

#include <algorithm>

#include "ir/uses.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Null unless a branch of this region is the load's only user.
Op* only_branch_using(const Region& region, Value loaded) {
  if (std::ranges::count(region.yields, loaded) > 0) return nullptr;
  std::vector<Op*> users;
  std::ranges::copy_if(region.ops, std::back_inserter(users), [&](const Op* op) { return is_used_by(*op, loaded); });
  return users.size() == 1 && users[0]->code == Code::branch ? users[0] : nullptr;
}

void repeat_in(Function& function, Region& arm, const Op& load) {
  Value old = load.result(), own = function.new_value(function.type(old));
  Op& copy = function.own(load);
  copy.results = {own};
  function[own] = function[old];
  function[own].definition = &copy;
  std::ranges::replace(arm.yields, old, own);
  walk(arm, [&](Op& op) {
    std::ranges::replace(op.operands, old, own);
    for (Region& inner : op.regions) std::ranges::replace(inner.yields, old, own);
  });
  arm.ops.insert(arm.ops.begin(), &copy);
}

/// NVRTC would hoist the reads out again if both arms began alike. It moves nothing across a warp barrier, which costs
/// next to nothing in a converged warp.
void keep_arms_apart(Function& function, Op& branch) {
  std::vector<Op*>& otherwise = branch.regions.back().ops;
  if (otherwise.empty() || otherwise.front()->code != Code::load) return;
  otherwise.insert(otherwise.begin(), &function.own({{Code::warp_barrier, Fence{}}, otherwise.front()->where}));
}

void sink_in(Function& function, Region& region) {
  std::set<Op*> branches;
  for (Op* op : std::vector(region.ops)) {
    for (Region& inner : op->regions) sink_in(function, inner);
    // Nothing writes such a tile while it is in use, so its read can go anywhere.
    bool reads_promoted = op->code == Code::load && !function.shape(op->result()).empty() &&
                          function.defined_by(op->as<Load>().memory, Code::async_load) != nullptr;
    Op* branch = reads_promoted ? only_branch_using(region, op->result()) : nullptr;
    if (branch == nullptr) continue;
    for (Region& arm : branch->regions) {
      if (is_used_in(arm, op->result())) repeat_in(function, arm, *op);
    }
    branches.insert(branch);
    std::erase(region.ops, op);
  }
  for (Op* branch : branches) keep_arms_apart(function, *branch);
}

}  // namespace

void sink_loads(Function& function) { sink_in(function, function.body); }

}  // namespace tegula::passes
