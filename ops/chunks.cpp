#include "chunks.h"

#include <algorithm>

namespace tegula::ops {
namespace {

/// Every part's block reads all their summaries as one tile.
int64_t most_parts(const RowTiling& tiling) { return std::max<int64_t>(256 / tiling.tile[0], 32); }

}  // namespace

int64_t bundle_count(const Rows& rows) {
  int64_t count = 1, rank = rows.x().rank();
  for (int axis = 0; axis + 1 < rank; ++axis)
    count *= ceil_div(rows.x().size(axis), axis + 2 == rank ? rows.tiling.tile[0] : 1);
  return count;
}

int64_t chunk_count(const Rows& rows) {
  int64_t slack = rows.tiling.realigns ? vector_elements(rows.x().dtype()) - 1 : 0;
  return ceil_div(rows.x().size(-1) + slack, rows.tiling.tile[1]);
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

void run_passes(const Tensor& x, const Tensor& out, const RowTiling& tiling, Pass pass, const MaybeTensor& summaries,
                const TwoPasses& passes) {
  require_same_shape(x, out);
  Tile bundles = Chunks::bundle_count(x, tiling), parts = summaries ? summaries->size(3) : full({}, 1, i64);
  auto [place, part] = grid({bundles, parts}, {.threads = tiling.threads, .blocks = 1});
  // The second pass starts with what the first read last, which L2 still holds.
  Tile bundle = pass == Pass::write ? bundles - 1 - place : place;
  Chunks chunks(x, out, tiling, bundle);
  Tile begin = chunks.count() * part / parts, end = chunks.count() * (part + 1) / parts;
  int64_t rows = tiling.tile[0], fields = std::ssize(passes.empty);
  Summary summary;
  if (pass == Pass::write) {
    int64_t most = most_parts(tiling);
    for (int64_t field = 0; field < fields; ++field)
      summary.push_back(load((*summaries)[bundle][field].tile({rows, most}, {0, 0})).fill(passes.empty[field]));
    summary = scan(summary, 1, {passes.empty.begin(), passes.empty.end()}, passes.merge);
    for (Tile& field : summary) field = field.slice(1, most - 1, most);
  } else {
    for (double number : passes.empty) summary.push_back(full({rows, 1}, number, working_type(x.dtype())));
    for (Tile k : range(begin, end)) {
      Summary merged = passes.merge(summary, passes.summarise(chunks, k));
      for (int64_t field = 0; field < fields; ++field) summary[field] = merged[field].fill(passes.empty[field]);
    }
  }
  if (pass == Pass::summarise) {
    for (int64_t field = 0; field < fields; ++field)
      store((*summaries)[bundle][field].tile({rows, 1}, {0, part}), summary[field]);
    return;
  }
  for (Tile done : range(end - begin)) passes.write(chunks, end - 1 - done, summary);
}

void launch_passes(const Rows& rows, int64_t fields, const Stream& stream,
                   const std::function<void(Pass, const std::optional<Array>& summaries)>& launch) {
  const Array& x = rows.x();
  // Short parts spread the work most evenly, but each merges all the summaries again, which is slow for many fields.
  int64_t enough = x.device().compiles_for_cpu() ? 32 : (fields > 2 ? 16 : 64) * x.device().multiprocessors();
  int64_t bundles = bundle_count(rows);
  int64_t parts =
      std::min({ceil_div(enough, std::max<int64_t>(bundles, 1)), chunk_count(rows), most_parts(rows.tiling)});
  if (parts <= 1) return launch(Pass::both, std::nullopt);
  Array summaries = scratch({bundles, fields, rows.tiling.tile[0], parts}, working_type(x.dtype()), x.device(), stream);
  launch(Pass::summarise, summaries);
  launch(Pass::write, summaries);
}

}  // namespace tegula::ops
