#include "passes/lower/launch_early.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/builder.h"

namespace tegula::passes {

using namespace ir;

namespace {

/// The first loop, or the first load of global memory that follows a store or a barrier. Null if there is neither.
const Op* first_late_read(const Function& function) {
  const Op* found = nullptr;
  bool is_past_reads = false;
  walk(function.body, [&](const Op& op) {
    bool reads = effect_of(op.code) == Effect::reads && function.type(accessed_memory(op)).space == Space::global;
    if (found == nullptr && (op.code == Code::loop || (reads && is_past_reads))) found = &op;
    if (effect_of(op.code) == Effect::writes || op.code == Code::barrier) is_past_reads = true;
  });
  return found;
}

/// Whether the kernel is better off with read-only loads. If so, it leaves a remark that says why.
bool keeps_read_only_loads(Function& function, const Target& target, const Op& first_use) {
  auto because = [&](const Op& op, const char* reason) {
    function.remark(op.where, "this kernel does not start while the previous one ends, because ", reason);
    return true;
  };
  // A texture's read is a constant to ptxas too.
  if (std::vector<Op*> samples = find_all(function.body, Code::sample); !samples.empty())
    return because(*samples[0], "it reads a texture");
  if (function.schedule.producer_warps > 0 || function.schedule.batches_loads) return false;
  if (const Op* late = first_late_read(function)) {
    return because(*late, late->code == Code::loop ? "this loop's loads could then not be moved earlier"
                                                   : "this load could then not be moved above a store or a barrier");
  }
  bool loads_much = most_bytes_loaded(function, function.body) > target.thresholds.hoisted_bytes;
  if (loads_much || function.has_register_cap() || function.cluster_size() > 1)
    return because(first_use, "its tiles are so large that ptxas must be free to place its loads");
  return false;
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
  if (!target.dependent_launch) return;
  std::vector<Op*>& ops = function.body.ops;
  auto first_use = std::ranges::find_if(ops, [&](Op* op) { return reaches_outside(function, *op); });
  if (first_use == ops.end() || keeps_read_only_loads(function, target, **first_use)) return;
  function.schedule.launches_early = true;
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
