#include "chunks.h"

#include <algorithm>

#include "board.h"

namespace tegula::ops {
namespace {

/// For `Pass::both`. Longer rows, or a longer lag, would push a chunk out of L2 before its second reading.
constexpr int64_t cached_chunk_bytes = 16384, most_cached_chunks = 256, spare_lag = 256;

/// In a kernel: the most chunks that a bundle has.
Tile chunk_count(const Tensor& x, const RowTiling& tiling) {
  return ceil_div(x.size(-1) + tiling.slack(x.dtype()), tiling.tile[1]);
}

/// Declares a grid with an axis for the bundles and one for `count` pieces of each, and returns those two indices.
/// Neighbouring bundles may share sectors, so they run together.
std::array<Tile, 2> grid_of_pieces(const Tensor& x, const RowTiling& tiling, const Tile& count) {
  Tile abreast = x.rank() > 1 ? ceil_div(x.size(-2), tiling.tile[0]) : full({}, 1, i64), batches = full({}, 1, i64);
  for (int axis = 0; axis + 2 < x.rank(); ++axis) batches *= x.size(axis);
  auto [batch, piece, place] = grid({batches, count, abreast}, {.threads = tiling.threads, .blocks = 1});
  return {batch * abreast + place, piece};
}

void store_summary(const Tensor& summaries, const Tile& bundle, const Tile& part, const Summary& summary) {
  for (int64_t field = 0; field < std::ssize(summary); ++field)
    store(summaries[field].tile(summary[field].shape(), {bundle, part}), summary[field]);
}

/// Those of a bundle's first parts, as many as the `tile` is wide.
Summary load_summaries(const Tensor& summaries, const Tile& bundle, const Shape& tile, const TwoPasses& passes) {
  Summary summary;
  for (int64_t field = 0; field < std::ssize(passes.empty); ++field)
    summary.push_back(load(summaries[field].tile(tile, {bundle, 0})).fill(passes.empty[field]));
  return summary;
}

Summary filled(Summary summary, const TwoPasses& passes) {
  for (size_t field = 0; field < summary.size(); ++field) summary[field] = summary[field].fill(passes.empty[field]);
  return summary;
}

void summarise_parts(const Tensor& x, const RowTiling& tiling, const Tensor& summaries, const TwoPasses& passes) {
  Tile parts = summaries.size(2);
  auto [bundle, part] = grid_of_pieces(x, tiling, parts);
  Chunks chunks(x, x, tiling, bundle);
  Summary summary;
  for (double number : passes.empty) summary.push_back(full({tiling.tile[0], 1}, number, summaries.dtype()));
  for (Tile k : range(chunks.count() * part / parts, chunks.count() * (part + 1) / parts)) {
    Summary longer = filled(passes.merge(summary, passes.summarise(chunks, k)), passes);
    std::ranges::copy(longer, summary.begin());
  }
  store_summary(summaries, bundle, part, summary);
}

Summary merged(const Summary& parts, const TwoPasses& passes) {
  return reduce(parts, 1, {passes.empty.begin(), passes.empty.end()}, passes.merge);
}

void merge_parts(const Tensor& summaries, const TwoPasses& passes) {
  int64_t parts = summaries.constant_size(2);
  Shape tile{parts <= 16 ? 32 : 1, parts};
  auto [i] = grid({ceil_div(summaries.size(1), tile[0])}, {.threads = parts > 256 ? 128 : 32});
  store_summary(summaries, i, zeros({}, i64), merged(load_summaries(summaries, i, tile, passes), passes));
}

void write_chunks(const Tensor& x, const Tensor& out, const RowTiling& tiling, const Tensor& summaries,
                  const TwoPasses& passes) {
  auto [bundle, k] = grid_of_pieces(x, tiling, chunk_count(x, tiling));
  passes.write(Chunks(x, out, tiling, bundle), k, load_summaries(summaries, bundle, {tiling.tile[0], 1}, passes));
}

/// Each block summarises one chunk, and then writes the chunk that came `lag` earlier. That is more than a row, so that
/// the block seldom has to wait for the row's last summaries.
void summarise_and_write(const Tensor& x, const Tensor& out, const RowTiling& tiling, const Tensor& words,
                         const TwoPasses& passes) {
  Tile count = chunk_count(x, tiling).to(i32), total = Chunks::bundle_count(x, tiling).to(i32) * count;
  Tile lag = count + spare_lag;
  grid({total + lag}, {.threads = tiling.threads, .blocks = 1});
  Board board(words, working_type(x.dtype()));
  Tile number = board.take_ticket(), earlier = number - lag;
  when(number < total, [&] {
    Tile row = (number / count).to(i64), k = (number % count).to(i64);
    board.publish(row, k, filled(passes.summarise(Chunks(x, x, tiling, row), k), passes));
  });
  when(earlier >= 0, [&] {
    Tile row = (earlier / count).to(i64), places = arange(words.constant_size(2)).unsqueeze(1);
    Summary parts = board.await(row, where(places < count, places, -1), std::ssize(passes.empty), 1);
    for (size_t field = 0; field < parts.size(); ++field)
      parts[field] = transpose(where(places < count, parts[field], passes.empty[field]));
    passes.write(Chunks(x, out, tiling, row), (earlier % count).to(i64), merged(parts, passes));
  });
}

/// Whether `Pass::both` is the faster way. With realigned rows it needs too many registers. In place, it would need
/// fences between a chunk's first reading and its writing.
bool stays_in_cache(const Rows& rows) {
  const Array& x = rows.x();
  return !x.device().compiles_for_cpu() && !rows.are_interleaved && !rows.tiling.realigns && !overlap(x, rows.out()) &&
         x.size(-1) * size_of(x.dtype()) <= most_cached_chunks * cached_chunk_bytes;
}

}  // namespace

int64_t bundle_count(const Rows& rows) {
  int64_t count = 1, rank = rows.x().rank();
  for (int axis = 0; axis + 1 < rank; ++axis)
    count *= ceil_div(rows.x().size(axis), axis + 2 == rank ? rows.tiling.tile[0] : 1);
  return count;
}

int64_t chunk_count(const Rows& rows) {
  return ceil_div(rows.x().size(-1) + rows.tiling.slack(rows.x().dtype()), rows.tiling.tile[1]);
}

Tile Chunks::bundle_count(const Tensor& x, const RowTiling& tiling) {
  Tile count = full({}, 1, i64);
  for (int axis = 0; axis + 1 < x.rank(); ++axis)
    count *= ceil_div(x.size(axis), axis + 2 == x.rank() ? tiling.tile[0] : 1);
  return count;
}

Chunks::Chunks(Tensor x, Tensor out, const RowTiling& tiling, const Tile& bundle)
    : tile_(tiling.tile), top_(zeros({}, i64)), start_(zeros({}, i64)) {
  std::vector<Tile> at(x.rank() - 1);
  Tile rest = bundle;
  for (int axis = x.rank() - 2; axis >= 0; --axis) {
    Tile count = ceil_div(x.size(axis), axis + 2 == x.rank() ? tile_[0] : 1);
    at[axis] = axis == 0 ? rest : rest % count;
    rest = rest / count;
  }
  if (tile_[0] > 1) {
    top_ = at.back() * tile_[0];
    at.pop_back();
  }
  for (const Tile& index : at) {
    x = x[index];
    out = out[index];
  }
  if (tiling.realigns) start_ = -out.misalignment();
  x_.emplace(x.rank() == 1 ? x.unsqueeze(0) : x);
  out_.emplace(out.rank() == 1 ? out.unsqueeze(0) : out);
}

void run_passes(const Tensor& x, const Tensor& out, const RowTiling& tiling, Pass pass, const Tensor& summaries,
                const TwoPasses& passes) {
  require_same_shape(x, out);
  switch (pass) {
    case Pass::summarise: return summarise_parts(x, tiling, summaries, passes);
    case Pass::merge: return merge_parts(summaries, passes);
    case Pass::write: return write_chunks(x, out, tiling, summaries, passes);
    case Pass::both: return summarise_and_write(x, out, tiling, summaries, passes);
  }
}

void launch_passes(Rows& rows, int64_t fields, const Stream& stream,
                   const std::function<void(Pass, const Array& summaries)>& launch) {
  const Array& x = rows.x();
  if (stays_in_cache(rows)) {
    rows.tiling = {.tile = {1, cached_chunk_bytes / size_of(x.dtype())}, .threads = 128};
    Shape shape{bundle_count(rows), fields, covering(chunk_count(rows), most_cached_chunks), 1};
    return launch(Pass::both, cleared_board(shape, working_type(x.dtype()), x.device(), stream));
  }
  int64_t enough = x.device().compiles_for_cpu() ? 32 : 64 * x.device().multiprocessors();
  int64_t bundles = bundle_count(rows), across = rows.tiling.tile[0];
  // The summaries must stay small beside the data, and each row's must fit in a tile.
  int64_t most_parts = std::min<int64_t>({chunk_count(rows), 8192 / across, 1024});
  int64_t parts = covering(enough / std::max<int64_t>(bundles, 1), most_parts);
  Array summaries =
      scratch({fields, parts, bundles * across}, working_type(x.dtype()), x.device(), stream).permute({0, 2, 1});
  launch(Pass::summarise, summaries);
  if (parts > 1) launch(Pass::merge, summaries);
  launch(Pass::write, summaries);
}

}  // namespace tegula::ops
