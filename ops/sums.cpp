#include "gradients.h"

namespace tegula::ops {
namespace {

/// `out` is (A, parts, B). Each part sums its share of the middle axis.
void sum_kernel(Tensor x, Tensor out, int64_t rows, int64_t cols) {
  require(out.size(0) == x.size(0) && out.size(2) == x.size(2));
  auto [a, part, j] = grid(out.tiles({1, 1, cols}));
  auto X = x[a].tiles({rows, cols});
  Tile total = zeros({rows, cols}, working_type(x.dtype()));
  for (Tile k : range(X.count(0) * part / out.size(1), X.count(0) * (part + 1) / out.size(1)))
    total += load(X(k, j)).fill(0);
  store(out[a].tile({1, cols}, {part, j}), sum(total, 0));
}

void zeros_kernel(Tensor x, const Shape& tile) {
  Tiles X = x.tiles(tile);
  store(X(grid(X)), 0);
}

}  // namespace

void sum_middle(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel kernel(sum_kernel, "sum");
  int64_t cols = covering(x.size(2), 128), rows = covering(x.size(1), 2048 / cols);
  int64_t blocks = std::max<int64_t>(x.size(0) * ceil_div(x.size(2), cols), 1);
  int64_t parts = std::min(4 * x.device().multiprocessors() / blocks, x.size(1) / (8 * rows));
  Array result = out.as_strided({out.size(0), 1, out.size(1)}, {out.strides()[0], 0, out.strides()[1]});
  if (parts <= 1) return kernel.on(stream)(x, result, rows, cols);
  Array partial = scratch({x.size(0), parts, x.size(2)}, working_type(x.dtype()), x.device(), stream);
  kernel.on(stream)(x, partial, rows, cols);
  kernel.on(stream)(partial, result, rows, cols);
}

void fill_with_zeros(const Array& x, const Stream& stream) {
  static const Kernel kernel(zeros_kernel, "zeros");
  Array flat = with_fewest_axes({&x})[0];
  kernel.on(stream)(flat, grown(Shape(flat.rank(), 1), flat.shape(), 8192 / size_of(x.dtype())));
}

}  // namespace tegula::ops
