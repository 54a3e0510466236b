#include "passes/analysis/conversion_cost.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/movement.h"
#include "passes/analysis/access_cost.h"
#include "passes/analysis/layout_rules.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

/// A shuffle and the select that may follow it.
constexpr int64_t shuffle_cost = 2;

/// The packed orders worth trying: row-major, and with either side's first register axis fastest. In a
/// cluster, the writers' first lane axis is tried too.
std::vector<Shape> candidate_orders(const Transfer& transfer) {
  Shape row_major(transfer.from.shape().size());
  std::iota(row_major.begin(), row_major.end(), 0);
  std::vector<Shape> orders{row_major};
  auto try_fastest = [&](const Shape& first, const Shape& second) {
    Shape order = row_major;
    std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return first[axis] == second[axis]; });
    if (std::find(orders.begin(), orders.end(), order) == orders.end()) orders.push_back(order);
  };
  const Distribution &from = transfer.from, &to = transfer.to;
  if (from.registers() > 1) try_fastest(from.coordinates({}), from.coordinates({{1}}));
  if (from.count(Level::blocks) > 1) try_fastest(from.coordinates({}), from.coordinates({{0, 1}}));
  if (to.registers() > 1)
    try_fastest(transfer.source_of(to.coordinates({})), transfer.source_of(to.coordinates({{1}})));
  return orders;
}

/// The swizzles worth trying. Those that keep 16-byte vectors whole come first, since the search stops at the first one
/// with no bank conflicts.
std::vector<Swizzle> candidate_swizzles(int64_t elements, int element_bytes) {
  std::vector<Swizzle> swizzles{Swizzle()};
  auto log2 = [](int64_t value) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1))); };
  int line_bits = log2(128 / element_bytes);
  for (int unit_bytes = ir::vector_bytes; unit_bytes >= std::max(element_bytes, 4); unit_bytes /= 2) {
    int base = log2(unit_bytes / element_bytes);
    for (int bits = 1; base + bits <= line_bits; ++bits) {
      for (int shift = line_bits - base; base + shift < log2(elements); ++shift)
        swizzles.emplace_back(bits, base, shift);
    }
  }
  return swizzles;
}

SharedCost swizzled_cost(WarpAddresses addresses, Swizzle swizzle, int element_bytes) {
  for (auto& lanes : addresses) {
    for (int64_t& address : lanes) address = address == no_address ? address : swizzle(address);
  }
  // Only warp 0's addresses are listed, and the swizzle may happen to leave those in order while it splits the vectors
  // of other warps. So cap the width at the unit that the swizzle never splits.
  return shared_cost(addresses, element_bytes,
                     swizzle.bits() > 0 ? 1 << swizzle.base() : ir::vector_bytes / element_bytes);
}

std::vector<Holder> all_threads(const Distribution& distribution) {
  std::vector<Holder> threads;
  int64_t warps = distribution.count(Level::warps);
  for (int64_t warp = 0; warp < warps * distribution.count(Level::blocks); ++warp) {
    for (int lane = 0; lane < warp_size; ++lane) threads.push_back({{0, lane, warp % warps, warp / warps}});
  }
  return threads;
}

}  // namespace

Transfer transfer_of(const ir::Function& function, const ir::Op& movement) {
  Distribution from = function.distribution(ir::source_of(movement)), to = function.distribution(movement.result());
  std::optional<Distribution> free = free_operand(function, movement, to);
  bool stays = free && std::all_of(thread_levels.begin(), thread_levels.end(),
                                   [&](Level level) { return free->digits()[level] == from.digits()[level]; });
  return {from, to, [&function, &movement](const Shape& at) { return source_coordinates(function, movement, at); },
          size_of(function.dtype(movement.result())), stays};
}

std::optional<RegisterMoves> moves_within_warp(const Transfer& transfer) {
  RegisterMoves moves{std::vector<std::vector<int>>(transfer.to.registers())};
  for (Holder wanter : transfer.stays_in_thread ? std::vector<Holder>(1) : all_threads(transfer.to)) {
    for (std::vector<int>& sources : moves.sources) {
      Shape at = transfer.to.coordinates(wanter);
      ++wanter[Level::registers];
      if (!transfer.to.contains(at) || !transfer.from.contains(at = transfer.source_of(at))) continue;
      Holder holder = transfer.from.holder(at, wanter);
      if (holder[Level::warps] != wanter[Level::warps] || holder[Level::blocks] != wanter[Level::blocks])
        return std::nullopt;
      auto source = static_cast<int>(holder[Level::registers]);
      if (std::find(sources.begin(), sources.end(), source) == sources.end()) sources.push_back(source);
      // A source register that differs between lanes is not a plain renaming either, even if no element changes lane.
      moves.needs_shuffles = moves.needs_shuffles || holder[Level::lanes] != wanter[Level::lanes] || sources.size() > 1;
    }
  }
  return moves;
}

Conversion through_shared(const Transfer& transfer) {
  const Shape& shape = transfer.from.shape();
  Conversion best{Method::shared, INT64_MAX};
  for (const Shape& order : candidate_orders(transfer)) {
    Shape strides = permuted(dense_strides(permuted(shape, order)), inverse_permutation(order));
    auto address_of = [&](const Shape& at) {
      return transfer.from.contains(at) ? dot_product(at, strides) : no_address;
    };
    WarpAddresses writes = warp_addresses(transfer.from, true, address_of);
    WarpAddresses reads =
        warp_addresses(transfer.to, false, [&](const Shape& at) { return address_of(transfer.source_of(at)); });
    // Writes to another block's shared memory travel in sectors, like those to global memory.
    int64_t others = transfer.from.count(Level::blocks) - 1;
    int64_t remote = others > 0 ? others * sectors_touched(writes, std::max(transfer.element_bytes, 4)) : 0;
    for (Swizzle swizzle : candidate_swizzles(product(shape), transfer.element_bytes)) {
      SharedCost write = swizzled_cost(writes, swizzle, transfer.element_bytes);
      SharedCost read = swizzled_cost(reads, swizzle, transfer.element_bytes);
      int64_t cost = barrier_cost + write.cycles + read.cycles + remote;
      if (cost < best.cost) best = {Method::shared, cost, order, swizzle};
      if (write.conflicts + read.conflicts == 0) break;
    }
  }
  return best;
}

Conversion cheapest_conversion(const Transfer& transfer) {
  std::optional<RegisterMoves> moves = moves_within_warp(transfer);
  if (moves && !moves->needs_shuffles) return {};
  Conversion shared = through_shared(transfer), shuffles{Method::shuffle};
  if (!moves) return shared;
  for (const std::vector<int>& sources : moves->sources) {
    shuffles.cost += shuffle_cost * std::ssize(sources) * ceil_div(transfer.element_bytes, 4);
  }
  return shuffles.cost <= shared.cost ? shuffles : shared;
}

}  // namespace tegula::passes
