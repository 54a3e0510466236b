#include "attention_gradient_tiling.h"

namespace tegula::ops {
namespace {

int64_t wider_head(const AttentionCall& call) { return std::max(call.q.size(3), call.v.size(3)); }

}  // namespace

bool has_fast_operands(const AttentionCall& call) {
  return size_of(call.q.dtype()) == 2 && is_fast_dot_operand(call.q, 3) && is_fast_dot_operand(call.k, 3) &&
         is_fast_dot_operand(call.v, 3);
}

bool holds_both_sums(const AttentionCall& call) { return wider_head(call) <= 128 || size_of(call.q.dtype()) > 2; }

std::vector<GradientTiling> gradient_tilings(const AttentionCall& call, bool owns_keys) {
  int64_t head = wider_head(call);
  std::vector<GradientTiling> tilings;
  if (size_of(call.q.dtype()) > 2) {
    if (head <= 128) tilings.push_back({32, 32});
    // Two warps have the registers for the sums of a wide head, but one needs less shared memory.
    tilings.push_back({.owned = 16, .step = 16, .threads = 64});
    if (head * size_of(call.q.dtype()) <= 1024) tilings.push_back({.owned = 16, .step = 16, .threads = 32});
    return tilings;
  }
  if (has_fast_operands(call)) {
    // A mask and dropout's hash take the registers that a longer step would need.
    bool has_room = head <= (owns_keys ? 64 : 128) && !call.mask && !call.seeds;
    if (has_room) tilings.push_back({128, 128, false});
    if (head <= 128) tilings.push_back({128, 64, false});
    tilings.push_back({128, 32, false});
  }
  if (head <= 64) tilings.push_back({64, 64});
  tilings.insert(tilings.end(), {{64, head <= 128 ? 32 : 16}, {32, 16}, {16, 16}});
  return tilings;
}

int64_t blocks_per_group(const AttentionCall& call, int64_t tile_rows) {
  // With fewer blocks than this for each multiprocessor, the last ones would leave much of the card idle.
  constexpr int64_t least_waves = 4;
  const Array& k = call.k;
  int64_t group = call.q.size(1) / k.size(1), tiles = k.size(0) * k.size(1) * ceil_div(k.size(2), tile_rows);
  int64_t blocks = 1;
  while (blocks < group && (group % blocks != 0 || blocks * tiles < least_waves * k.device().multiprocessors()))
    ++blocks;
  return blocks;
}

}  // namespace tegula::ops
