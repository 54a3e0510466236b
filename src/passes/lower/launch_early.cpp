#include "passes/lower/launch_early.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/builder.h"

namespace tegula::passes {

using namespace ir;

namespace {

/// Whether it has no loop, and reads all that it needs before its first store or barrier.
bool reads_first(const Function& function) {
  bool is_past_reads = false, holds = true;
  walk(function.body, [&](const Op& op) {
    bool reads = effect_of(op.code) == Effect::reads && function.type(accessed_memory(op)).space == Space::global;
    if (op.code == Code::loop || (reads && is_past_reads)) holds = false;
    if (effect_of(op.code) == Effect::writes || op.code == Code::barrier) is_past_reads = true;
  });
  return holds && !function.has_register_cap() && function.cluster_size() == 1;
}

/// Whether it, or anything inside it, may touch what other kernels see.
bool reaches_outside(const Function& function, Op& outer) {
  auto is_global = [&](Value operand) { return function.type(operand).space == Space::global; };
  bool reaches = false;
  walk(outer, [&](const Op& op) {
    if (op.code == Code::tensor_map) return;
    reaches = reaches || op.code == Code::tma_load || op.code == Code::tma_store || op.code == Code::assembly ||
              op.code == Code::print || std::ranges::any_of(op.operands, is_global);
  });
  return reaches;
}

}  // namespace

void launch_early(Function& function, const Target& target) {
  Schedule& schedule = function.schedule;
  std::vector<Op*>& ops = function.body.ops;
  bool needs_no_read_only_loads = schedule.producer_warps > 0 || schedule.batches_loads || reads_first(function);
  // A texture's read is a constant to ptxas too.
  if (!target.dependent_launch || !needs_no_read_only_loads || !find_all(function.body, Code::sample).empty()) return;
  auto first_use = std::ranges::find_if(ops, [&](Op* op) { return reaches_outside(function, *op); });
  if (first_use == ops.end()) return;
  schedule.launches_early = true;
  Region prologue;
  Builder builder(function, prologue);
  builder.where = (*first_use)->where;
  for (auto op = ops.begin(); op != first_use; ++op) {
    if ((*op)->code != Code::tensor_map) continue;
    builder.append(PrefetchMap{(*op)->result(), builder.apply(Code::equal, builder.index(Code::thread_index), 0)});
  }
  builder.fence(Code::await_last_kernel);
  ops.insert(first_use, prologue.ops.begin(), prologue.ops.end());
}

}  // namespace tegula::passes
