#include "passes/schedule/pack_indices.h"

#include <algorithm>

#include "ir/control.h"
#include "passes/analysis/registers.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

namespace {

/// A loop that only some iterations of another take, and only to compute values. In a gradient, that is how the
/// iterations past the end of a tape get their variables.
const Op* find_rare_loop(const Function& function) {
  for (const Op* outer : find_all(function.body, Code::loop)) {
    for (const Op* branch : find_all(outer->body(), Code::branch)) {
      std::vector<Op*> loops = find_all(branch->arm(true), Code::loop);
      if (!loops.empty() && find_all(branch->arm(false), Code::loop).empty() && !has_effect(*branch, Effect::writes))
        return loops.front();
    }
  }
  return nullptr;
}

/// A gradient's rare path would set the registers of every warp. ptxas spends many on unrolling its loops, where the
/// usual path needs more warps instead.
void cap_registers_of_rare_paths(Function& function, const Target& target) {
  constexpr int cap = 40, most_live = 32;
  const Op* rare = function.is_derived ? find_rare_loop(function) : nullptr;
  if (rare == nullptr) return;
  int64_t live = 0;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::reduce_in_warp || op.code == Code::reduce || effect_of(op.code) == Effect::writes)
      live = std::max(live, live_registers(function, op, op));
  });
  if (live > most_live) {
    return function.remark(rare->where,
                           "the rare path that computes this loop's variables again may cost every warp registers. ",
                           "They are capped only if at most ", most_live, " are live, and here ", live, " are");
  }
  function.schedule.resident_blocks = target.block_registers / (function.schedule.packed_indices * warp_size * cap);
}

}  // namespace

void pack_indices(Function& function, const Target& target) {
  const Op* grid = find_grid(function);
  Schedule& schedule = function.schedule;
  bool is_own_choice =
      grid != nullptr && grid->as<Grid>().threads == 0 && find_all(function.body, Code::threads).empty();
  bool is_plain = schedule.blocks == 1 && !schedule.is_persistent && !function.signature.wide;
  if (!is_own_choice || !is_plain || function.launched_warps() > 1) return;
  std::vector<Op*> buffers = find_all(function.body, Code::shared_buffer);
  int packed = target.thresholds.packed_indices;
  bool has_own_memory =
      std::ranges::any_of(buffers, [](const Op* op) { return op->as<SharedBuffer>().sharing != Sharing::scratch; });
  if (has_own_memory || !find_all(function.body, Code::dot).empty() ||
      schedule.shared_bytes * target.resident_blocks > target.shared_bytes)
    return;
  // Each warp gets all the buffers again, after those of the warp before it. Lowering adds that to their offsets.
  int64_t share = round_up(schedule.shared_bytes, vector_bytes);
  for (const Op* buffer : buffers) {
    Type& type = function[buffer->result()].type;
    type.shape[0] += (packed - 1) * share / size_of(type.dtype);
  }
  schedule.shared_bytes = packed * share;
  schedule.packed_indices = packed;
  cap_registers_of_rare_paths(function, target);
}

}  // namespace tegula::passes
