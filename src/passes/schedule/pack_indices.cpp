#include "passes/schedule/pack_indices.h"

#include <algorithm>

#include "ir/control.h"
#include "passes/analysis/registers.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

namespace {

/// A gradient's rare paths, such as the one past the end of a tape, would set the registers of every warp. ptxas spends
/// many on unrolling their loops, where the usual path needs more warps instead.
void cap_registers_of_rare_paths(Function& function, const Target& target) {
  constexpr int cap = 40, most_live = 32;
  auto is_nested = [](const Op* loop) { return !find_all(loop->body(), Code::loop).empty(); };
  if (!function.is_derived || std::ranges::none_of(find_all(function.body, Code::loop), is_nested)) return;
  int64_t live = 0;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::reduce_in_warp || op.code == Code::reduce || effect_of(op.code) == Effect::writes)
      live = std::max(live, live_registers(function, op, op));
  });
  if (live <= most_live)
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
