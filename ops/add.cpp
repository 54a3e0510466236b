#include <algorithm>
#include <cstdlib>

#include "common.h"

namespace tegula::ops {
namespace {

void add_kernel(Tensor a, Tensor b, Tensor out, const Shape& tile) {
  for (int axis = 0; axis < out.rank(); ++axis) {
    require(a.size(axis) == out.size(axis) && b.size(axis) == out.size(axis));
  }
  Tiles A = a.tiles(tile), B = b.tiles(tile), Out = out.tiles(tile);
  auto at = grid(Out);
  store(Out(at), load(A(at)) + load(B(at)));
}

Shape sum_shape(const Array& a, const Array& b) {
  auto both = [&] { return to_string(a) + " and " + to_string(b); };
  if (a.dtype() != b.dtype()) refuse("add", both() + " differ in element type");
  std::optional<Shape> shape = broadcast_shapes(a.shape(), b.shape());
  if (!shape) refuse("add", both() + " do not broadcast: from the last axis back, extents must be equal or 1");
  return std::move(*shape);
}

/// The tile runs along the output's fastest axis. If an input is contiguous along another axis, the tile is square
/// instead, so that both move whole cache lines.
Shape choose_tile(const std::vector<Array>& arrays) {
  const Shape& shape = arrays[0].shape();
  Shape tile(shape.size(), 1);
  int64_t elements = 4096 / size_of(arrays[0].dtype());
  for (const Array& array : arrays) {
    auto axis = std::find(array.strides().begin(), array.strides().end() - 1, 1) - array.strides().begin();
    if (axis + 1 == array.rank() || std::abs(array.strides().back()) <= 1) continue;
    tile[axis] = covering(shape[axis], 64);
    elements = 4096;
    break;
  }
  return grown(std::move(tile), shape, elements);
}

}  // namespace

void add(const Array& a, const Array& b, const Array& out, const Stream& stream) {
  static const Kernel kernel(add_kernel, "add");
  check_output("add", out, a.dtype(), sum_shape(a, b));
  std::vector<Array> views = with_fewest_axes({&a, &b, &out});
  kernel.on(stream)(views[0], views[1], views[2], choose_tile(views));
}

Array add(const Array& a, const Array& b, const Stream& stream) {
  Array out = Array::empty(sum_shape(a, b), a.dtype(), a.device());
  add(a, b, out, stream);
  return out;
}

}  // namespace tegula::ops
