#include <cmath>

#include "chunks.h"

namespace tegula::ops {
namespace {

void softmax_kernel(Tensor x, Tensor out, const RowTiling& tiling) {
  auto [from, to, first, origin] = tile_of_rows(x, out, tiling);
  Tile row = load(from).to(working_type(x.dtype()));
  Tile weights = exp(row - amax(row, -1));
  store(to, weights / sum(weights, -1));
}

/// While every element so far is -inf, subtracting the maximum would give NaN.
Tile shift_for(const Tile& top) { return where(top == -INFINITY, 0, top); }

/// A summary is the maximum, and the sum of the weights relative to it.
void streaming_softmax_kernel(Tensor x, Tensor out, const RowTiling& tiling, Pass pass, Tensor summaries) {
  DType type = working_type(x.dtype());
  auto summarise = [&](const Chunks& chunks, const Tile& k) {
    Tile part = load(chunks.from(k)).to(type), top = amax(part, 1), below = part - shift_for(top);
    // The compiler cannot see that a sum which passes through memory ends up in 16 bits.
    return Summary{top, sum(size_of(x.dtype()) <= 2 ? fast::exp(below) : exp(below), 1)};
  };
  auto merge = [](const Summary& a, const Summary& b) {
    Tile top = maximum(a[0], b[0]);
    return Summary{top, a[1] * exp(a[0] - shift_for(top)) + b[1] * exp(b[0] - shift_for(top))};
  };
  auto write = [&](const Chunks& chunks, const Tile& k, const Summary& row) {
    store(chunks.to(k), exp(load(chunks.from(k)).to(type) - row[0]) / row[1]);
  };
  run_passes(x, out, tiling, pass, summaries, {{-INFINITY, 0}, summarise, merge, write});
}

}  // namespace

void softmax(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel in_one_tile(softmax_kernel, "softmax"), streaming(streaming_softmax_kernel, "streaming_softmax");
  check_float("softmax", "x", x);
  Rows rows("softmax", x, out, true);
  if (rows.are_whole) return in_one_tile.on(stream)(rows.x(), rows.out(), rows.tiling);
  launch_passes(rows, 2, stream, [&](Pass pass, const Array& summaries) {
    streaming.on(stream)(rows.x(), rows.out(), rows.tiling, pass, summaries);
  });
}

Array softmax(const Array& x, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  softmax(x, out, stream);
  return out;
}

}  // namespace tegula::ops
