#include <algorithm>

#include "board.h"
#include "chunks.h"

namespace tegula::ops {
namespace {

void cumsum_kernel(Tensor x, Tensor out, const RowTiling& tiling) {
  auto [from, to, first, origin] = tile_of_rows(x, out, tiling);
  store(to, cumsum(load(from), -1));
}

/// A block takes a bundle's chunks one after another.
void streaming_cumsum_kernel(Tensor x, Tensor out, const RowTiling& tiling) {
  require_same_shape(x, out);
  auto [bundle] =
      grid({Chunks::bundle_count(x, tiling)}, {.threads = tiling.threads, .blocks = 1, .stages = tiling.stages});
  Chunks chunks(x, out, tiling, bundle);
  Tile before = sum(zeros({tiling.tile[0], 1}, x.dtype()), 1);
  for (Tile k : range(chunks.count())) {
    Tile part = load(chunks.from(k)).fill(0);
    store(chunks.to(k), before + cumsum(part, 1));
    before += sum(part, 1);
  }
}

DType type_of_sums(DType dtype) { return is_float(dtype) ? working_type(dtype) : i64; }

/// A block takes one chunk. It adds up the own sums of the `reach` - 1 chunks before it, and the running sum of the one
/// before those. That is always the same terms in the same order, so the result repeats bit for bit.
///
/// The board has two places for each chunk: one for its own sum, and then one for its running sum.
void chained_cumsum_kernel(Tensor x, Tensor out, Tensor words, const RowTiling& tiling, int64_t reach) {
  require_same_shape(x, out);
  Tile bundles = Chunks::bundle_count(x, tiling);
  grid({bundles * (words.size(2) / 2)}, {.threads = tiling.threads, .blocks = 1});
  Board board(words, type_of_sums(x.dtype()));
  Tile number = board.take_ticket(), k = (number / bundles.to(i32)).to(i64), bundle = number - k * bundles;
  Chunks chunks(x, out, tiling, bundle);
  Tile part = load(chunks.from(k)).fill(0).to(type_of_sums(x.dtype())), own = sum(part, 1);
  board.publish(bundle, 2 * k, {own});
  // This is done while the other blocks' sums are on their way.
  Tile within = cumsum(part, 1);
  Tile back = arange(reach).unsqueeze(1) + 1;
  Tile before = transpose(sum(board.await(bundle, 2 * (k - back) + (back == reach), 1, tiling.tile[0])[0], 0));
  board.publish(bundle, 2 * k + 1, {before + own});
  store(chunks.to(k), before + within);
}

void chained_cumsum(const Rows& rows, const Stream& stream) {
  static const Kernel kernel(chained_cumsum_kernel, "chained_cumsum");
  const Array& x = rows.x();
  int64_t bundles = bundle_count(rows), across = rows.tiling.tile[0];
  Array words = cleared_board({bundles, 1, 2 * chunk_count(rows), across}, type_of_sums(x.dtype()), x.device(), stream);
  // Running sums pass from block to block, so they must cover in one step about all the chunks that are in flight.
  int64_t reach = covering(ceil_div(256, bundles), std::max<int64_t>(1024 / across, 2));
  kernel.on(stream)(x, rows.out(), words, rows.tiling, reach);
}

/// Whether loads of rows that lie side by side can run ahead through shared memory.
bool can_run_ahead(const Rows& rows) {
  const Array& x = rows.x();
  int64_t vector = vector_elements(x.dtype());
  auto is_aligned = [&](int64_t stride) { return stride == 1 || stride % vector == 0; };
  return x.strides().end()[-2] == 1 && x.size(-2) % vector == 0 && std::ranges::all_of(x.strides(), is_aligned) &&
         reinterpret_cast<uintptr_t>(x.data()) % 16 == 0 && !overlap(x, rows.out());
}

enum class Way : uint8_t { streaming, chained };

/// Streams if there are enough bundles for that to fill the card.
Way choose_chunks(Rows& rows) {
  const Array& x = rows.x();
  if (x.device().compiles_for_cpu() || x.element_count() == 0) return Way::streaming;
  int64_t processors = x.device().multiprocessors(), bytes = size_of(x.dtype());
  RowTiling& tiling = rows.tiling;
  auto take = [&](int64_t across_bytes, int64_t elements, int threads, int stages) {
    int64_t across = rows.are_interleaved ? covering(x.size(-2), across_bytes / bytes) : 1;
    tiling = {{across, (bytes == 8 || !is_float(x.dtype()) ? elements / 2 : elements) / across},
              tiling.realigns,
              0,
              threads,
              stages};
    return bundle_count(rows);
  };
  if (!rows.are_interleaved) {
    if (take(0, 8192, 0, 0) >= 6 * processors) return Way::streaming;
    if (x.dtype() == f32) take(0, 16384, 128, 0);
    return Way::chained;
  }
  // With a column for each thread, the scan needs no barrier and no shuffle.
  int64_t for_128_threads = 128 * bytes, deep = bytes > 2 ? 4096 : 8192, enough = (bytes > 2 ? 2 : 4) * processors;
  bool is_narrow = x.size(-2) <= 32;
  auto fills_with_wide_blocks = [&] { return !is_narrow && take(for_128_threads, deep, 128, 0) >= enough; };
  if (can_run_ahead(rows)) {
    bool splits_sectors = x.size(-2) * bytes % 32 != 0;
    if (splits_sectors && fills_with_wide_blocks()) return Way::streaming;
    // One warp needs no barrier, and its loads run far enough ahead that a few such blocks keep a multiprocessor busy.
    if (4 * take(128, 2048, 32, 4) >= 7 * processors) return Way::streaming;
    if (4 * take(128, 4096, 128, 4) >= 3 * processors) return Way::streaming;
    if (4 * take(64, 4096, 128, 4) >= 3 * processors) return Way::streaming;
    take(128, bytes > 2 ? 8192 : 4096, 128, 0);
  } else {
    if (fills_with_wide_blocks()) return Way::streaming;
    if (is_narrow && take(128, 2048, 32, 0) >= 8 * processors) return Way::streaming;
    take(for_128_threads, 8192, 128, 0);
  }
  return Way::chained;
}

}  // namespace

void cumsum(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel in_one_tile(cumsum_kernel, "cumsum"), streaming(streaming_cumsum_kernel, "streaming_cumsum");
  if (x.dtype() == boolean) refuse("cumsum", "x must hold numbers, but is " + to_string(x));
  Rows rows("cumsum", x, out, false);
  if (rows.are_whole) return in_one_tile.on(stream)(rows.x(), rows.out(), rows.tiling);
  if (choose_chunks(rows) == Way::chained) return chained_cumsum(rows, stream);
  streaming.on(stream)(rows.x(), rows.out(), rows.tiling);
}

Array cumsum(const Array& x, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  cumsum(x, out, stream);
  return out;
}

}  // namespace tegula::ops
