#include "chunks.h"

#include <algorithm>

namespace tegula::ops {
namespace {

/// How far before a row its first chunk may start.
int64_t slack_of(const RowTiling& tiling, DType dtype) { return tiling.realigns ? vector_elements(dtype) - 1 : 0; }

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

void summarise_parts(const Tensor& x, const RowTiling& tiling, const Tensor& summaries, const TwoPasses& passes) {
  Tile parts = summaries.size(2);
  auto [bundle, part] = grid_of_pieces(x, tiling, parts);
  Chunks chunks(x, x, tiling, bundle);
  Summary summary;
  for (double number : passes.empty) summary.push_back(full({tiling.tile[0], 1}, number, summaries.dtype()));
  for (Tile k : range(chunks.count() * part / parts, chunks.count() * (part + 1) / parts)) {
    Summary merged = passes.merge(summary, passes.summarise(chunks, k));
    for (size_t field = 0; field < summary.size(); ++field) summary[field] = merged[field].fill(passes.empty[field]);
  }
  store_summary(summaries, bundle, part, summary);
}

void merge_parts(const Tensor& summaries, const TwoPasses& passes) {
  int64_t parts = summaries.constant_size(2);
  Shape tile{parts <= 16 ? 32 : 1, parts};
  auto [i] = grid({ceil_div(summaries.size(1), tile[0])}, {.threads = parts > 256 ? 128 : 32});
  Summary all = load_summaries(summaries, i, tile, passes);
  store_summary(summaries, i, zeros({}, i64), reduce(all, 1, {passes.empty.begin(), passes.empty.end()}, passes.merge));
}

void write_chunks(const Tensor& x, const Tensor& out, const RowTiling& tiling, const Tensor& summaries,
                  const TwoPasses& passes) {
  Tile count = ceil_div(x.size(-1) + slack_of(tiling, x.dtype()), tiling.tile[1]);
  auto [place, done] = grid_of_pieces(x, tiling, count);
  // Backwards, to start with what the first pass read last, which L2 still holds.
  Tile bundle = Chunks::bundle_count(x, tiling) - 1 - place;
  passes.write(Chunks(x, out, tiling, bundle), count - 1 - done,
               load_summaries(summaries, bundle, {tiling.tile[0], 1}, passes));
}

}  // namespace

int64_t bundle_count(const Rows& rows) {
  int64_t count = 1, rank = rows.x().rank();
  for (int axis = 0; axis + 1 < rank; ++axis)
    count *= ceil_div(rows.x().size(axis), axis + 2 == rank ? rows.tiling.tile[0] : 1);
  return count;
}

int64_t chunk_count(const Rows& rows) {
  return ceil_div(rows.x().size(-1) + slack_of(rows.tiling, rows.x().dtype()), rows.tiling.tile[1]);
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
  }
}

void launch_passes(const Rows& rows, int64_t fields, const Stream& stream,
                   const std::function<void(Pass, const Array& summaries)>& launch) {
  const Array& x = rows.x();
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
