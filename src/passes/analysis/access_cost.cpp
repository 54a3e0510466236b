#include "passes/analysis/access_cost.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "passes/analysis/vectors.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

constexpr int sector_bytes = 32, bank_bytes = 4, banks = 32;

using Lanes = std::array<int64_t, warp_size>;

/// Two registers can share a vector only if their addresses follow the same pattern across the lanes, so a hash of that
/// pattern serves as the base.
ElementAddress summarise(const Lanes& lanes) {
  int64_t first = *std::find_if(lanes.begin(), lanes.end(), [](int64_t address) { return address != no_address; });
  uint64_t pattern = 0;
  int64_t all_bits = 0;
  for (int64_t address : lanes) {
    pattern = pattern * 1000003 + (address == no_address ? 1 : 2 * static_cast<uint64_t>(address - first));
    all_bits |= address;
  }
  return {static_cast<int64_t>(pattern), first, power_of_two_in(all_bits, ir::vector_bytes)};
}

std::vector<std::vector<int>> instructions(const WarpAddresses& addresses, int max_width) {
  std::vector<ElementAddress> summaries;
  for (const Lanes& lanes : addresses) summaries.push_back(summarise(lanes));
  return group_into_vectors(summaries, max_width);
}

/// The different units of `unit_bytes` in which these lanes' accesses start.
std::vector<int64_t> units_touched(const int64_t* lanes, int count, int element_bytes, int unit_bytes) {
  std::vector<int64_t> units;
  units.reserve(count);
  for (int lane = 0; lane < count; ++lane) {
    if (lanes[lane] != no_address) units.push_back(floor_div(lanes[lane] * element_bytes, unit_bytes));
  }
  std::sort(units.begin(), units.end());
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

}  // namespace

WarpAddresses warp_addresses(const Distribution& distribution, bool stores,
                             const std::function<int64_t(const Shape&)>& address_of) {
  // An element's coordinates are its lane's plus its register's. A lane that only holds copies has none in a store.
  std::array<std::optional<Shape>, warp_size> lane_parts;
  for (int lane = 0; lane < warp_size; ++lane) {
    Shape part = distribution.coordinates({{0, lane}});
    if (!stores || distribution.holder(part)[Level::lanes] == lane) lane_parts[lane] = std::move(part);
  }
  WarpAddresses addresses;
  Shape coordinates(distribution.shape().size());
  for (int index = 0; index < distribution.registers(); ++index) {
    Shape register_part = distribution.coordinates({{index}});
    Lanes lanes{};
    lanes.fill(no_address);
    for (int lane = 0; lane < warp_size; ++lane) {
      if (!lane_parts[lane]) continue;
      std::ranges::transform(register_part, *lane_parts[lane], coordinates.begin(), std::plus());
      if (distribution.contains(coordinates)) lanes[lane] = address_of(coordinates);
    }
    bool is_empty = std::count(lanes.begin(), lanes.end(), no_address) == warp_size;
    if (!is_empty && std::find(addresses.begin(), addresses.end(), lanes) == addresses.end())
      addresses.push_back(lanes);
  }
  return addresses;
}

GlobalCost global_cost(const WarpAddresses& addresses, int element_bytes, int max_width, bool stores) {
  GlobalCost cost;
  std::unordered_set<int64_t> cached;
  for (const std::vector<int>& vector : instructions(addresses, max_width)) {
    const int64_t* lanes = addresses[vector[0]].data();
    // L1 keeps a sector for later loads, so a load pays for it once, whereas every store goes through to L2.
    int64_t last_pair = no_address;
    for (int64_t sector : units_touched(lanes, warp_size, element_bytes, sector_bytes)) {
      if (!stores && !cached.insert(sector).second) continue;
      if (std::exchange(last_pair, sector >> 1) != sector >> 1) ++cost.sector_pairs;
    }
    ++cost.instructions;
    cost.cache_lines += std::ssize(units_touched(lanes, warp_size, element_bytes, cache_line_bytes));
  }
  return cost;
}

int64_t sectors_touched(const WarpAddresses& addresses, int element_bytes) {
  int64_t count = 0;
  for (const Lanes& lanes : addresses)
    count += std::ssize(units_touched(lanes.data(), warp_size, element_bytes, sector_bytes));
  return count;
}

SharedCost shared_cost(const WarpAddresses& addresses, int element_bytes, int max_width) {
  SharedCost cost;
  for (const std::vector<int>& vector : instructions(addresses, max_width)) {
    // Wide accesses are served a half or a quarter of the warp at a time.
    int unit_bytes = std::max(static_cast<int>(vector.size()) * element_bytes, bank_bytes);
    int lanes_at_once = banks * bank_bytes / unit_bytes;
    for (int lane = 0; lane < warp_size; lane += lanes_at_once) {
      std::array<int64_t, banks> depths{};
      for (int64_t unit : units_touched(&addresses[vector[0]][lane], lanes_at_once, element_bytes, unit_bytes)) {
        ++depths[unit % lanes_at_once];
      }
      int64_t passes = *std::max_element(depths.begin(), depths.end());
      cost.cycles += passes;
      cost.conflicts += std::max<int64_t>(passes - 1, 0);
    }
    ++cost.cycles;
  }
  return cost;
}

}  // namespace tegula::passes
