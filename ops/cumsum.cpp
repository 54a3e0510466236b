#include <algorithm>

#include "chunks.h"
#include "gradients.h"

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

/// A sum that one block leaves for others: 32 of its bits in each word, under a flag. A reader that sees the flag has
/// the bits too, so no fence is needed.
class PublishedSums {
 public:
  /// `words` is (1 or 2, chunks, rows), and starts as zeros.
  PublishedSums(Tensor words, DType dtype) : words_(std::move(words)), dtype_(dtype) {}

  void publish(const Tile& k, const Tile& sums) const {
    Tile bits = transpose(size_of(dtype_) == 4 ? sums.bitcast(u32).to(i64) : sums.bitcast(i64));
    for (int half = 0; half < size_of(dtype_) / 4; ++half)
      atomic_store(words_[half].window(bits.shape(), {k, 0}), (bits >> 32 * half & 0xffffffff) | flag);
  }

  /// Waits for the chunks at `places`, a column, and adds up their sums. There are none before the first chunk.
  Tile total(const Tile& places, int64_t rows) const {
    Tile bits = zeros({places.size(0), rows}, i64);
    for (int half = 0; half < size_of(dtype_) / 4; ++half) {
      auto look = [&] { return atomic_load(words_[half].at(places, arange(rows))).fill(flag); };
      Tile seen = look();
      loop_while([&] { return any(seen == 0); }, [&] { seen = look(); });
      bits = bits | (seen & 0xffffffff) << 32 * half;
    }
    return transpose(sum(size_of(dtype_) == 4 ? bits.to(u32).bitcast(dtype_) : bits.bitcast(dtype_), 0));
  }

 private:
  static constexpr int64_t flag = int64_t{1} << 32;
  Tensor words_;
  DType dtype_;
};

/// A block takes one chunk. It adds up the own sums of the `reach` - 1 chunks before it, and the running sum of the one
/// before those. That is always the same terms in the same order, so the result repeats bit for bit.
///
/// `words` is (bundles, 1 or 2, 2 * chunks, rows), with each chunk's own sum and then its running sum. `ticket` hands
/// out the chunks in order, so that a block waits only for blocks that have started.
void chained_cumsum_kernel(Tensor x, Tensor out, Tensor words, Tensor ticket, const RowTiling& tiling, int64_t reach) {
  require_same_shape(x, out);
  Tile bundles = words.size(0);
  grid({bundles * (words.size(2) / 2)}, {.threads = tiling.threads, .blocks = 1});
  Tile number = atomic_add(ticket.at(0), 1).fill(0).to(i32), k = (number / bundles.to(i32)).to(i64),
       bundle = number - k * bundles;
  Chunks chunks(x, out, tiling, bundle);
  Tile part = load(chunks.from(k)).fill(0), own = sum(part, 1);
  PublishedSums sums(words[bundle], own.dtype());
  sums.publish(2 * k, own);
  // This is done while the other blocks' sums are on their way.
  Tile within = cumsum(part, 1);
  Tile back = arange(reach).unsqueeze(1) + 1;
  Tile before = sums.total(2 * (k - back) + (back == reach), tiling.tile[0]);
  sums.publish(2 * k + 1, before + own);
  store(chunks.to(k), before + within);
}

void chained_cumsum(const Rows& rows, const Stream& stream) {
  static const Kernel kernel(chained_cumsum_kernel, "chained_cumsum");
  DType dtype = rows.x().dtype();
  int64_t bundles = bundle_count(rows), across = rows.tiling.tile[0], halves = is_float(dtype) && dtype != f64 ? 1 : 2;
  int64_t plane = 2 * chunk_count(rows) * across;
  Array all = scratch({bundles * halves * plane + 1}, i64, rows.x().device(), stream);
  fill_with_zeros(all, stream);
  Array words = all.as_strided({bundles, halves, plane / across, across}, {halves * plane, plane, across, 1});
  // Running sums pass from block to block, so they must cover in one step about all the chunks that are in flight.
  int64_t reach = covering(ceil_div(256, bundles), std::max<int64_t>(1024 / across, 2));
  kernel.on(stream)(rows.x(), rows.out(), words, all.narrow(0, all.size(0) - 1, 1), rows.tiling, reach);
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
  if (!rows.are_interleaved) return take(0, 8192, 0, 0) >= 6 * processors ? Way::streaming : Way::chained;
  if (can_run_ahead(rows)) {
    // One warp needs no barrier, and its loads run far enough ahead that a few such blocks keep a multiprocessor busy.
    if (take(128, 2048, 32, 4) >= 3 * processors) return Way::streaming;
    if (4 * take(128, 4096, 128, 4) >= 3 * processors) return Way::streaming;
    if (4 * take(64, 4096, 128, 4) >= 3 * processors) return Way::streaming;
    take(128, bytes > 2 ? 8192 : 4096, 128, 0);
  } else {
    if (take(128, 4096, 128, 0) >= 4 * processors) return Way::streaming;
    take(512, 8192, 128, 0);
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
