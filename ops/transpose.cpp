#include <algorithm>
#include <utility>

#include "common.h"

namespace tegula::ops {
namespace {

template <class T>
std::vector<T> last_two_swapped(std::vector<T> items) {
  std::swap(items[items.size() - 2], items.back());
  return items;
}

void transpose_kernel(Tensor x, Tensor out, const Shape& tile) {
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
Shape choose_tile(const Array& x, const Array& out) {
  int64_t bytes = size_of(x.dtype()), side = std::min<int64_t>(256 / bytes, 128);
  // If the result's rows are not aligned to sectors, a tile writes a partial sector at both ends of each row. Longer
  // rows make that matter less.
  bool straddles = out.strides()[out.rank() - 2] * bytes % 32 != 0;
  Shape tile(x.rank(), 1);
  tile[x.rank() - 2] = covering(x.size(-2), straddles ? 128 : side);
  return grown(tile, x.shape(), straddles ? 128 * std::max<int64_t>(side / 2, 32) : side * side);
}

}  // namespace

void transpose(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel kernel(transpose_kernel, "transpose");
  check_output("transpose", out, x.dtype(), swapped_shape(x));
  check_apart("transpose", out, {{"x", x}});
  kernel.on(stream)(x, out, choose_tile(x, out));
}

Array transpose(const Array& x, const Stream& stream) {
  Array out = Array::empty(swapped_shape(x), x.dtype(), x.device());
  transpose(x, out, stream);
  return out;
}

}  // namespace tegula::ops
