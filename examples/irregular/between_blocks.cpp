// Kernels whose blocks pass results to each other, so that they need no second launch.
#include "tegula/tegula.h"

using namespace tegula;

/// The prefix sums of i32, in one pass. `words` is i64, and starts as zeros. Its last element hands out the tiles in
/// order. Each other one holds a tile's own sum, and later its prefix sum, with a flag of 1 or 2 in its upper half.
void prefix_sums(Tensor x, Tensor words, Tensor out, int n) {
  grid(x.tiles({n}));
  Tile i = atomic_add(words.at(words.size(0) - 1), 1).fill(0), next = i, before = zeros({}, i32);
  Tile sums = scan(load(x.tile({n}, {i})).fill(0), 0, 0, std::plus<>()), own = sums[n - 1];
  auto publish = [&](int64_t flag, const Tile& sum) { atomic_store(words.at(i), flag << 32 | sum.to(u32).to(i64)); };
  publish(1, own);
  loop_while([&] { return next > 0; },
             [&] {
               Tile back = arange(32).to(i32), seen = atomic_load(words.at(next - 1 - back)).fill(int64_t{2} << 32);
               Tile ready = amin(where(seen >> 32 == 0, back, 32)), last = amin(where(seen >> 32 == 2, back, 32));
               before += sum(where(back < ready && back <= last, seen.to(i32), 0)).to(i32);
               next = where(last < ready, 0, next - ready);
             });
  publish(2, before + own);
  store(out.tile({n}, {i}), before + sums);
}
TEGULA_EXPORT(prefix_sums);

/// y = x @ w, for a few rows of x and a long K. Each index takes one part of K, and the last to finish adds them all
/// up. `parts` is (splits, M, N), and `counts` is i32 zeros, one for each 64 columns. It is zeros again afterwards.
void split_product(Tensor x, Tensor w, Tensor parts, Tensor counts, Tensor y) {
  int64_t m = x.constant_size(0);
  std::array<Tile, 2> index = grid({parts.size(0), ceil_div(w.size(1), 64)});
  Tile part = index[0], j = index[1];
  Tile steps = ceil_div(x.size(1), 64 * parts.size(0)), acc = zeros({m, 64}, f32);
  for (Tile k : range(part * steps, (part + 1) * steps))
    acc += dot(load(x.tile({m, 64}, {0, k})), load(w.tile({64, 64}, {k, j})));
  store(parts[part].tile({m, 64}, {0, j}), acc);
  release_fence();
  when(atomic_add(counts.at(j), 1).fill(0) == parts.size(0) - 1, [&] {
    acquire_fence();
    Tile total = zeros({m, 64}, f32);
    for (Tile each : range(parts.size(0))) total += load(parts[each].tile({m, 64}, {0, j})).fill(0);
    store(y.tile({m, 64}, {0, j}), total);
    atomic_store(counts.at(j), 0);
  });
}
TEGULA_EXPORT(split_product);
