// Philox, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
#include "tegula/random.h"

#include <numbers>

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::Trace;

constexpr int philox_rounds = 10;
constexpr std::array<uint32_t, 2> multipliers{0xd2511f53, 0xcd9e8d57}, key_steps{0x9e3779b9, 0xbb67ae85};

std::array<Tile, 2> low_and_high(const Tile& wide) { return {wide.to(u32), (wide >> 32).to(u32)}; }

Tile as_u64(Trace& trace, const Operand& operand) {
  ir::Value value = tile_value(trace, trace.term(operand));
  if (!is_integer(trace.function.dtype(value))) {
    fail_at(trace.where(), "a seed or a counter must be an integer, not ", trace.function.dtype(value));
  }
  return trace.wrap(converted(trace, value, u64));
}

std::array<Tile, 4> philox(Trace& trace, const Operand& seed, const Operand& counter) {
  std::array<Tile, 2> key = low_and_high(as_u64(trace, seed)), start = low_and_high(as_u64(trace, counter));
  std::array<Tile, 4> words{start[0], start[1], zeros({}, u32), zeros({}, u32)};
  for (int round = 0; round < philox_rounds; ++round) {
    std::array<Tile, 2> a = low_and_high(words[0].to(u64) * multipliers[0]);
    std::array<Tile, 2> b = low_and_high(words[2].to(u64) * multipliers[1]);
    words = {b[1] ^ words[1] ^ key[0], b[0], a[1] ^ words[3] ^ key[1], a[0]};
    for (size_t i = 0; i < key.size(); ++i) key[i] += key_steps[i];
  }
  return words;
}

Tile fraction(const Tile& bits) { return (bits >> 8).to(f32) * 0x1p-24F; }

}  // namespace

Tile random_bits(const Operand& seed, const Operand& counter) {
  Trace::OnOneLine trace(counter);
  return philox(*trace, seed, counter)[0];
}

Tile random_uniform(const Operand& seed, const Operand& counter) {
  Trace::OnOneLine trace(counter);
  return fraction(random_bits(seed, counter));
}

Tile random_normal(const Operand& seed, const Operand& counter) {
  Trace::OnOneLine trace(counter);
  std::array<Tile, 4> words = philox(*trace, seed, counter);
  return sqrt(-2 * log(1 - fraction(words[0]))) * cos(2 * std::numbers::pi * fraction(words[1]));
}

}  // namespace tegula
