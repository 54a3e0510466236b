#include "rows.h"

namespace tegula::ops {
namespace {

void cumsum_kernel(Tensor x, Tensor out, const RowTiling& tiling) {
  auto [from, to, first, origin] = tile_of_rows(x, out, tiling);
  store(to, cumsum(load(from), -1));
}

void streaming_cumsum_kernel(Tensor x, Tensor out, int64_t chunk) {
  auto [from, to] = one_row(x, out);
  auto X = from.tiles({chunk}), Out = to.tiles({chunk});
  Tile before = sum(zeros({}, x.dtype()));
  for (Tile k : range(X.count(0))) {
    Tile part = load(X(k));
    store(Out(k), before + cumsum(part, 0));
    before += sum(part);
  }
}

}  // namespace

void cumsum(const Array& x, const Array& out, const Stream& stream) {
  static const Kernel in_one_tile(cumsum_kernel, "cumsum"), streaming(streaming_cumsum_kernel, "streaming_cumsum");
  if (x.dtype() == boolean) refuse("cumsum", "x must hold numbers, but is " + to_string(x));
  Rows rows("cumsum", x, out, false);
  if (rows.streams()) return streaming.on(stream)(rows.x(), rows.out(), rows.chunk);
  in_one_tile.on(stream)(rows.x(), rows.out(), rows.tiling);
}

Array cumsum(const Array& x, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  cumsum(x, out, stream);
  return out;
}

}  // namespace tegula::ops
