#include <cmath>

#include "rows.h"

namespace tegula::ops {
namespace {

void softmax_kernel(Tensor x, Tensor out, const RowTiling& tiling) {
  auto [from, to, first, origin] = tile_of_rows(x, out, tiling);
  Tile row = load(from).to(working_type(x.dtype()));
  Tile weights = exp(row - amax(row, -1));
  store(to, weights / sum(weights, -1));
}

/// One pass finds the maximum and the sum together, and a second writes.
void streaming_softmax_kernel(Tensor x, Tensor out, int64_t chunk) {
  auto [from, to] = one_row(x, out);
  auto X = from.tiles({chunk}), Out = to.tiles({chunk});
  DType type = working_type(x.dtype());
  Tile top = full({}, -INFINITY, type), total = zeros({}, type);
  for (Tile k : range(X.count(0))) {
    Tile part = load(X(k)).to(type), new_top = maximum(top, amax(part));
    // While every element so far is -inf, subtracting the maximum would give NaN.
    Tile shift = where(new_top == -INFINITY, 0, new_top);
    total = total * exp(top - shift) + sum(exp(part - shift));
    top = new_top;
  }
  for (Tile k : range(X.count(0))) store(Out(k), exp(load(X(k)).to(type) - top) / total);
}

}  // namespace

void softmax(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel in_one_tile(softmax_kernel, "softmax"), streaming(streaming_softmax_kernel, "streaming_softmax");
  check_float("softmax", "x", x);
  Rows rows("softmax", x, out, true);
  if (rows.streams()) return streaming.on(stream)(rows.x(), rows.out(), rows.chunk);
  in_one_tile.on(stream)(rows.x(), rows.out(), rows.tiling);
}

Array softmax(const Array& x, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  softmax(x, out, stream);
  return out;
}

}  // namespace tegula::ops
