#include <algorithm>
#include <numeric>
#include <utility>

#include "common.h"

namespace tegula::ops {
namespace {

template <class T>
std::vector<T> last_two_swapped(std::vector<T> items) {
  std::swap(items[items.size() - 2], items.back());
  return items;
}

struct TransposeTiling {
  Shape tile;
  /// Whether the kernel is compiled for just the tile's number of rows, and of columns. The rows of a thin matrix are
  /// then known to be one run, which moves in vectors.
  bool has_all_rows, has_all_columns;
  bool operator==(const TransposeTiling&) const = default;
};

void transpose_kernel(Tensor x, Tensor out, const TransposeTiling& tiling) {
  const Shape& tile = tiling.tile;
  if (tiling.has_all_rows) require(x.size(-2) == tile.end()[-2]);
  if (tiling.has_all_columns) require(x.size(-1) == tile.back());
  require(out.size(-2) == x.size(-1) && out.size(-1) == x.size(-2));
  Tiles X = x.tiles(tile), Out = out.tiles(last_two_swapped(tile));
  auto at = grid(X);
  store(Out(last_two_swapped(at)), transpose(load(X(at))));
}

Shape swapped_shape(const Array& x) {
  if (x.rank() < 2) refuse("transpose", "x needs at least two axes, but is " + to_string(x));
  return last_two_swapped(x.shape());
}

/// About 256 bytes each way, or as near as a thin matrix allows, or several small matrices.
TransposeTiling choose_tiling(const Array& x, const Array& out) {
  int64_t bytes = size_of(x.dtype()), most_elements = 32768 / bytes, side = std::min<int64_t>(256 / bytes, 128);
  int64_t rows = x.size(-2), columns = x.size(-1), vector = vector_elements(x.dtype());
  auto is_odd = [&](int64_t size) { return is_worth_own_kernel(x) && size % vector != 0; };
  Shape tile(x.rank(), 1);
  // So many whole matrices together are a number of vectors.
  int64_t together = vector / std::gcd(rows * columns, vector);
  if ((is_odd(rows) || is_odd(columns)) && x.rank() > 2 && together * rows * columns <= most_elements) {
    tile.end()[-3] = together;
    tile.end()[-2] = rows;
    tile.back() = columns;
    return {grown(tile, x.shape(), 4096), true, true};
  }
  if (is_odd(rows) && rows * bytes <= 320) {
    tile.end()[-2] = rows;
    return {grown(tile, x.shape(), rows <= 32 ? 4096 : most_elements / 2), true, false};
  }
  // If the result's rows are not aligned to sectors, a tile writes a partial sector at both ends of each row. Longer
  // rows make that matter less.
  bool straddles = out.strides()[out.rank() - 2] * bytes % 32 != 0;
  int64_t height = straddles ? 256 : side;
  if (is_odd(columns) && columns <= 64) {
    tile.end()[-2] = covering(rows, std::min(height, most_elements / columns));
    tile.back() = columns;
    return {grown(tile, x.shape(), columns <= 32 ? 4096 : most_elements / 2), false, true};
  }
  // Where the loads are narrow too, so large a tile would take too many registers.
  int64_t shrink = straddles && is_odd(columns) ? 2 : 1;
  tile.end()[-2] = covering(rows, height / shrink);
  return {grown(tile, x.shape(), straddles ? most_elements / shrink : side * side), false, false};
}

}  // namespace

void transpose(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel kernel(transpose_kernel, "transpose");
  check_output("transpose", out, x.dtype(), swapped_shape(x));
  check_apart("transpose", out, {{"x", x}});
  kernel.on(stream)(x, out, choose_tiling(x, out));
}

Array transpose(const Array& x, const Stream& stream) {
  Array out = Array::empty(swapped_shape(x), x.dtype(), x.device());
  transpose(x, out, stream);
  return out;
}

}  // namespace tegula::ops
