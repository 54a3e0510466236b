#include "passes/schedule/hoist_loads.h"

#include <algorithm>
#include <set>

#include "passes/analysis/registers.h"

namespace tegula::passes {
namespace {

using namespace ir;
using Position = std::vector<Op*>::iterator;

/// Moves `load` up to `front`, with the index arithmetic that it needs, unless it depends on data computed in between.
/// Returns the position after it.
Position hoist(const Function& function, Position front, Position load) {
  std::set<Value> needed((*load)->operands.begin(), (*load)->operands.end());
  std::set<const Op*> moving{*load};
  for (auto position = load; position != front;) {
    const Op& op = **--position;
    if (!needed.contains(op.result())) continue;
    for (Value operand : op.operands) {
      if (!function[operand].recomputable) return load + 1;
      needed.insert(operand);
    }
    moving.insert(&op);
  }
  return std::stable_partition(front, load + 1, [&](const Op* op) { return moving.contains(op); });
}

void hoist_in(const Function& function, Region& region, int max_bytes_ahead, bool spares_registers) {
  // The loads that are issued together lie from `start` up to `front`.
  auto start = region.ops.begin(), front = start;
  int bytes_ahead = 0;
  for (auto position = front; position != region.ops.end(); ++position) {
    Op& op = **position;
    for (Region& inner : op.regions) hoist_in(function, inner, max_bytes_ahead, spares_registers);
    // Loads may pass pure operations. Under a register cap they stop at a reduction, since registers held across it
    // cost more than the overlap gains.
    if (effect_of(op.code) == Effect::none && (op.code != Code::reduce || !spares_registers)) continue;
    int bytes = op.code == Code::load
                    ? function.distribution(op.result()).registers() * size_of(function.dtype(op.result()))
                    : 0;
    bool moves = op.code == Code::load && bytes_ahead + bytes <= max_bytes_ahead;
    front = moves ? hoist(function, front, position) : position + 1;
    if (!moves) start = front;
    // Under a register cap, a one-register load goes to the front of its group. Otherwise ptxas hoists it itself, along
    // with the arithmetic that uses it, and ends up waiting for the first large loads before it has issued the last.
    if (moves && spares_registers && function.distribution((*(front - 1))->result()).registers() == 1)
      hoist(function, start, front - 1);
    bytes_ahead = bytes + (moves ? bytes_ahead : 0);
  }
}

}  // namespace

void hoist_loads(Function& function, const Target& target) {
  hoist_in(function, function.body, target.thresholds.hoisted_bytes, register_pressure(function, target).is_high);
}

}  // namespace tegula::passes
