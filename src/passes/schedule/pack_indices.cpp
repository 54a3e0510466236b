#include "passes/schedule/pack_indices.h"

#include <algorithm>

#include "ir/control.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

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
}

}  // namespace tegula::passes
