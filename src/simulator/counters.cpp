#include "simulator/counters.h"

#include <algorithm>

namespace tegula::simulator {
namespace {

constexpr int bank_count = 32, word_bytes = 4;

int64_t count_distinct(std::vector<int64_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return std::ssize(values);
}

/// Shared memory serves 128 bytes a pass, one word from each bank. So a wide access is served a group of lanes at a
/// time, and only lanes in one group can conflict.
int64_t count_bank_conflicts(const LaneAddresses& addresses, LaneMask lanes, int bytes) {
  int64_t conflicts = 0;
  int turn = std::min(warp_size, bank_count * word_bytes / bytes);
  for (int first = 0; first < warp_size; first += turn) {
    std::array<std::vector<int64_t>, bank_count> words_by_bank;
    for (int lane = first; lane < first + turn; ++lane) {
      for (int byte = 0; has_lane(lanes, lane) && byte < bytes; byte += word_bytes) {
        int64_t word = (addresses[lane] + byte) / word_bytes;
        words_by_bank[floor_mod(word, bank_count)].push_back(word);
      }
    }
    int64_t passes = 1;
    for (std::vector<int64_t>& words : words_by_bank) passes = std::max(passes, count_distinct(words));
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace

AccessCounts count_request(ir::Space space, const LaneAddresses& addresses, LaneMask lanes, int bytes) {
  std::vector<int64_t> starts, sectors, lines;
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(lanes, lane)) continue;
    starts.push_back(addresses[lane]);
    sectors.insert(sectors.end(), {addresses[lane] / sector_bytes, (addresses[lane] + bytes - 1) / sector_bytes});
    lines.push_back(addresses[lane] / line_bytes);
  }
  AccessCounts counts{.requests = 1, .bytes = count_distinct(starts) * bytes};
  if (space == ir::Space::global) counts.sectors = count_distinct(sectors);
  if (space == ir::Space::shared) counts.bank_conflicts = count_bank_conflicts(addresses, lanes, bytes);
  counts.passes =
      space == ir::Space::global ? count_distinct(lines) : ceil_div(counts.bytes, line_bytes) + counts.bank_conflicts;
  return counts;
}

}  // namespace tegula::simulator
