// Thread-level code, each piece with tile code that means the same.
#include "generator.h"
#include "support/numbers.h"

namespace tegula::fuzz {
namespace {

constexpr int warp = 32;

Tile rotated(const Tile& line, int64_t shift) {
  return shift == 0 ? line : join({line.slice(0, shift, line.size(0)), line.slice(0, 0, shift)}, 0);
}

void rotate(const Tensor& buffer, int64_t count, int block, int64_t shift) {
  int64_t rounds = ceil_div(count, block);
  for (Thread t : threads()) {
    Tensor own = local_array({rounds}, buffer.dtype());
    for (Tile round : range(rounds)) own(round) = buffer((round * block + t.index() + shift) % count);
    barrier();
    for (Tile round : range(rounds)) store(buffer.at(round * block + t.index()), own(round));
  }
}

/// Each element becomes 1 if its partner is above 2, and otherwise that partner. A last odd one's partner is 0.
Tile traded(const Tile& line) {
  Tile whole_pairs = line.size(0) % 2 == 0 ? line : join({line, zeros({1}, line.dtype())}, 0);
  auto [even, odd] = split<2>(whole_pairs.reshape({-1, 2}), 1);
  Tile partners = join({odd, even}, 1).reshape({-1}).slice(0, 0, line.size(0));
  return where(partners > 2, 1, partners);
}

void trade(const Tensor& buffer, int64_t count, int block) {
  for (Thread t : threads()) {
    for (Tile round : range(ceil_div(count, block))) {
      Window own = buffer.at(round * block + t.index());
      Tile value = load(own).fill(0), partner = t.lane() ^ 1;
      store(own, where((ballot(value > 2) >> partner & 1) != 0, 1, shuffle(value, partner)));
    }
  }
}

Tensor copied(const Tensor& buffer, int64_t count, int block, int values) {
  Tensor other = shared({count}, buffer.dtype());
  Shape padded{round_up(count, int64_t{block} * values)};
  for (Thread t : threads()) {
    exit_if(t.index() * values >= count);
    auto mine = TiledCopy(Layout(block, 1), Layout(values, 1)).slice(t.index());
    copy(mine.source(buffer.tile(padded, {0})), mine.destination(other.tile(padded, {0})));
  }
  return other;
}

}  // namespace

Tile Generator::through_threads(const Tile& value) {
  int kind = choose_.below(6);
  if (kind == 5) return threads_ > 0 && product(value.shape()) <= 128 ? pinned(value) : value;
  int64_t count = product(value.shape()), shift = choose_.below(count);
  int values = choose_.among({1, 2, 4, 3});
  Tile line = value.fill(2).reshape({count});
  if (threads_ == 0 || avoids_threads_) {
    if (kind == 0) line = small(line + 1);
    if (kind == 1) line = rotated(line, shift);
    if (kind == 2) line = traded(line);
    if (kind == 4) line = small(floor_mod(line.to(i32), 7) * 3 + 2);
    return line.reshape(value.shape());
  }
  if (kind == 4) {
    Tensor table = constant_array({2, 5, 1, 4, 0, 3, 6}, {7}, value.dtype());
    return load(table.at(floor_mod(line.to(i32), 7))).fill(0).reshape(value.shape());
  }
  Tensor buffer = shared({count}, value.dtype());
  store(whole(buffer), line);
  if (kind == 0) {
    for (Thread t : threads()) {
      for (Tile k : range(t.index(), count, threads_)) buffer(k) = small(buffer(k) + 1);
    }
  }
  if (kind == 1) rotate(buffer, count, threads_, shift);
  if (kind == 2) trade(buffer, count, threads_);
  return load(whole(kind == 3 ? copied(buffer, count, threads_, values) : buffer)).reshape(value.shape());
}

Tile Generator::pinned(const Tile& value) {
  int first = choose_.among({warp, 8, 4, 1});
  std::vector<Layout> by_speed{Layout(first, 1), Layout(warp / first, first), Layout(threads_ / warp, warp)}, threads,
      values;
  for (int rank : any_order()) {
    threads.push_back(by_speed[rank]);
    values.emplace_back(rank == 0 ? choose_.among({1, 2, 4, 3}) : 1, 1);
  }
  return pin(value, Layout::of_modes(threads), Layout::of_modes(values));
}

}  // namespace tegula::fuzz
