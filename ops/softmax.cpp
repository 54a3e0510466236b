#include <cmath>

#include "common.h"

namespace tegula::ops {
namespace {

/// For rows that fit in a tile.
void softmax_kernel(Tensor x, Tensor out, const Shape& tile) {
  for (int axis = 0; axis < x.rank(); ++axis) require(out.size(axis) == x.size(axis));
  Tiles X = x.tiles(tile), Out = out.tiles(tile);
  auto at = grid(X);
  Tile row = load(X(at)).to(working_type(x.dtype()));
  Tile weights = exp(row - amax(row, -1));
  store(Out(at), weights / sum(weights, -1));
}

/// For longer rows: one pass finds the maximum and the sum together, and a second writes.
void streaming_softmax_kernel(Tensor x, Tensor out, int64_t chunk) {
  std::vector<Tile> rows;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) rows.push_back(x.size(axis));
  for (int axis = 0; axis < x.rank(); ++axis) require(out.size(axis) == x.size(axis));
  for (const Tile& index : grid(rows)) {
    x = x[index];
    out = out[index];
  }
  auto X = x.tiles({chunk}), Out = out.tiles({chunk});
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

void check_input(const Array& x) {
  check_float("softmax", "x", x);
  if (x.rank() < 1) refuse("softmax", "x needs at least one axis, but is " + to_string(x));
}

}  // namespace

void softmax(const Array& x, const Array& out, Stream stream) {
  static const Kernel in_one_tile(softmax_kernel, "softmax"), streaming(streaming_softmax_kernel, "streaming_softmax");
  check_input(x);
  check_output("softmax", out, x.dtype(), x.shape());
  std::vector<Array> views = with_fewest_axes({&x, &out}, 1);
  int64_t length = x.size(-1), longest_tile = 65536 / size_of(working_type(x.dtype()));
  if (length > longest_tile) return streaming.on(stream)(views[0], views[1], longest_tile / 2);
  Shape tile(views[0].rank(), 1);
  tile.back() = length > 1024 ? ceil_div(length, 1024) * 1024 : covering(length, 1024);
  in_one_tile.on(stream)(views[0], views[1], grown(tile, views[0].shape(), 2048));
}

Array softmax(const Array& x, Stream stream) {
  check_input(x);
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  softmax(x, out, stream);
  return out;
}

}  // namespace tegula::ops
