#include "rows.h"

namespace tegula::ops {
namespace {

constexpr int64_t row_granule = 1024, vector_bytes = 16;

}  // namespace

Rows::Rows(const char* operation, const Array& x, const Array& out, bool reduces) {
  if (x.rank() < 1) refuse(operation, "x needs at least one axis, but is " + to_string(x));
  check_output(operation, out, x.dtype(), x.shape());
  views = with_fewest_axes({&x, &out}, 1);
  int64_t length = x.size(-1), longest = is_float(x.dtype()) && x.dtype() != f64 ? 16384 : 8192;
  chunk = longest / 2;
  if (reduces && longest == 16384) longest *= x.device().cluster_blocks();
  int64_t vector = vector_bytes / size_of(x.dtype());
  tiling.realigns = length > 2 * row_granule && length % vector != 0 && x.strides().back() == 1;
  if (tiling.realigns) length += vector - 1;
  if (length > longest) return;
  Shape& tile = tiling.tile;
  tile.resize(tiling.realigns ? 1 : views[0].rank(), 1);
  tile.back() = length > row_granule ? ceil_div(length, row_granule) * row_granule : covering(length, row_granule);
  if (!tiling.realigns) tile = grown(std::move(tile), views[0].shape(), 2048);
}

RowWindows tile_of_rows(const Tensor& x, const Tensor& out, const RowTiling& tiling) {
  const Shape& tile = tiling.tile;
  // This lower bound on the length lets the compiler drop the masks of all but the last vectors.
  if (tile.back() > row_granule) require(x.size(-1) > tile.back() - row_granule - vector_bytes);
  if (tiling.realigns) {
    require(x.size(-1) <= tile.back() + 1 - vector_bytes / size_of(x.dtype()));
    auto [from, to] = one_row(x, out);
    Tile origin = -from.misalignment();
    return {from.window(tile, {origin}), to.window(tile, {origin}), from.window({1}, {0}), origin};
  }
  require_same_shape(x, out);
  require(x.size(-1) <= tile.back());
  Tiles X = x.tiles(tile);
  std::vector<Tile> counts;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) counts.push_back(X.count(axis));
  std::vector<Tile> at = grid(counts);
  at.push_back(zeros({}, i64));
  Shape column = tile;
  column.back() = 1;
  return {X(at), out.tiles(tile)(at), x.tiles(column)(at), at.back()};
}

std::pair<Tensor, Tensor> one_row(Tensor x, Tensor out) {
  require_same_shape(x, out);
  std::vector<Tile> rows;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) rows.push_back(x.size(axis));
  for (const Tile& index : grid(rows)) {
    x = x[index];
    out = out[index];
  }
  return {x, out};
}

}  // namespace tegula::ops
