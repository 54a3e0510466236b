#include "rows.h"

namespace tegula::ops {
namespace {

void require_same_shape(const Tensor& x, const Tensor& out) {
  for (int axis = 0; axis < x.rank(); ++axis) require(out.size(axis) == x.size(axis));
}

}  // namespace

Rows::Rows(const char* operation, const Array& x, const Array& out) {
  if (x.rank() < 1) refuse(operation, "x needs at least one axis, but is " + to_string(x));
  check_output(operation, out, x.dtype(), x.shape());
  views = with_fewest_axes({&x, &out}, 1);
  int64_t length = x.size(-1), longest = is_float(x.dtype()) && x.dtype() != f64 ? 16384 : 8192;
  chunk = longest / 2;
  if (length > longest) return;
  tile.resize(views[0].rank(), 1);
  tile.back() = length > 1024 ? ceil_div(length, 1024) * 1024 : covering(length, 1024);
  tile = grown(std::move(tile), views[0].shape(), 2048);
}

std::pair<Window, Window> tile_of_rows(const Tensor& x, const Tensor& out, const Shape& tile) {
  require_same_shape(x, out);
  require(x.size(-1) <= tile.back());
  Tiles X = x.tiles(tile);
  std::vector<Tile> counts;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) counts.push_back(X.count(axis));
  std::vector<Tile> at = grid(counts);
  at.push_back(zeros({}, i64));
  return {X(at), out.tiles(tile)(at)};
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
