#include "cells.h"

namespace tegula::ops {
namespace {

Shape sampled_shape(const Array& x, const Array& points, SampleOptions options) {
  if (x.rank() != 4 && x.rank() != 5)
    refuse("grid_sample", "x must have shape (N,C,H,W) or (N,C,D,H,W), but is " + to_string(x));
  if (options.interpolation == Interpolation::cubic && x.rank() != 4)
    refuse("grid_sample", "bicubic interpolation needs an image (N,C,H,W), but x is " + to_string(x));
  if (points.rank() != 3 || points.size(0) != x.size(0) || points.size(2) != x.rank() - 2) {
    refuse("grid_sample", "points must have shape (N,P," + std::to_string(x.rank() - 2) + ") to match " + to_string(x) +
                              ", but is " + to_string(points));
  }
  check_float("grid_sample", "x", x);
  check_float("grid_sample", "points", points);
  for (int axis = 2; axis < x.rank(); ++axis) {
    if (x.size(axis) < 1 || x.size(axis) >= 1 << 30)
      refuse("grid_sample", "each side of the volume must be from 1 to 2^30 - 1, but x is " + to_string(x));
  }
  return {x.size(0), x.size(1), points.size(1)};
}

}  // namespace

void grid_sample_kernel(Tensor x, Tensor points, Tensor out, SampleOptions options, SampleTiling t) {
  auto [n, j, i] = grid_of_samples(x, points, out, t);
  Cells cells(x[n], points[n], i, t.points, options);
  Tile channels = (j * t.channels + arange(t.channels)).unsqueeze(0), total = zeros({}, f32);
  for (int element = 0; element < cells.size(); ++element)
    total = total + cells.weight(element) * load(cells.at(x[n], channels, element)).fill(0);
  store(out[n].permute({1, 0}).tile({t.points, t.channels}, {i, j}), total);
}

void grid_sample(const Array& x, const Array& points, SampleOptions options, const Array& out, const Stream& stream) {
  static const Kernel kernel(grid_sample_kernel, "grid_sample");
  check_output("grid_sample", out, x.dtype(), sampled_shape(x, points, options));
  check_apart("grid_sample", out, {{"x", x}, {"points", points}});
  SampleTiling tiling = SampleTiling::of(x);
  // A planar image's cells are small, so a thread needs several points to keep enough loads in flight.
  bool has_small_cells = tiling.is_planar && x.rank() == 4 && options.interpolation != Interpolation::cubic;
  if (has_small_cells && is_worth_own_kernel(out) && !x.device().compiles_for_cpu())
    tiling.points = std::max(tiling.points, covering(points.size(1), points.size(1) >= 1024 ? 1024 : 512));
  kernel.on(stream)(x, points, out, options, tiling);
}

Array grid_sample(const Array& x, const Array& points, SampleOptions options, const Stream& stream) {
  Array out = Array::empty(sampled_shape(x, points, options), x.dtype(), x.device());
  grid_sample(x, points, options, out, stream);
  return out;
}

}  // namespace tegula::ops
