// grid_sample's derived gradients, of first and second order.
#include <algorithm>

#include "cells.h"
#include "gradients.h"

namespace tegula::ops {
namespace {

/// A repeatable gradient is summed in fixed point, and then converted element by element in the order of its axes. That
/// coalesces only if the kernels here take a volume with its axes in the order of its memory.
Array in_memory_order(const Array& x, SampleTiling t) {
  if (t.is_planar) return x;
  return x.rank() == 4 ? x.permute({0, 2, 3, 1}) : x.permute({0, 2, 3, 4, 1});
}

Tensor with_channels_first(const Tensor& x, SampleTiling t) {
  if (t.is_planar) return x;
  return x.rank() == 4 ? x.permute({0, 3, 1, 2}) : x.permute({0, 4, 1, 2, 3});
}

void sample_kernel(Tensor x, Tensor points, Tensor out, SampleOptions options, SampleTiling t) {
  grid_sample_kernel(with_channels_first(x, t), points, out, options, t);
}

/// How the samples change as the volume moves along `x_step` and the points along `points_step`. Its sum with weights g
/// equals that of the first gradients with the steps as weights, so both have the same gradients.
void sample_change_kernel(Tensor volume, Tensor points, Tensor out, const MaybeTensor& x_step,
                          const MaybeTensor& points_step, SampleOptions options, SampleTiling t) {
  Tensor x = with_channels_first(volume, t);
  if (x_step) require_same_shape(x, *x_step);
  if (points_step) require_same_shape(points, *points_step);
  auto [n, j, i] = grid_of_samples(x, points, out, t);
  Cells cells(x[n], points[n], i, t.points, options);
  std::vector<Tile> steps;
  for (int axis = 0; points_step && axis < cells.axes(); ++axis)
    steps.push_back(load((*points_step)[n].tile({t.points, 1}, {i, axis})).to(cells.weight(0).dtype()));
  Tile channels = (j * t.channels + arange(t.channels)).unsqueeze(0), total = zeros({}, f32);
  for (int element = 0; element < cells.size(); ++element) {
    if (x_step) total = total + cells.weight(element) * load(cells.at((*x_step)[n], channels, element)).fill(0);
    if (!points_step) continue;
    Tile change = steps[0] * cells.weight(element, 0);
    for (int axis = 1; axis < cells.axes(); ++axis) change += steps[axis] * cells.weight(element, axis);
    total = total + change * load(cells.at(x[n], channels, element)).fill(0);
  }
  store(out[n].permute({1, 0}).tile({t.points, t.channels}, {i, j}), total);
}

/// For a kernel that takes the volume, the points, `rest` and the tiling. The points' gradient makes a block take every
/// channel, which would push a planar volume's gradient out of L2, so those two get a launch each.
template <class... Rest>
void pull_back(const Backward& backward, const Array& x, const Array& points, const MaybeArray& dx,
               const MaybeArray& dpoints, const Rest&... rest) {
  SampleTiling t = SampleTiling::of(x);
  Array volume = in_memory_order(x, t);
  if (dx && dpoints && !t.is_planar)
    return backward(WithGradient{volume, in_memory_order(*dx, t)}, WithGradient{points, *dpoints}, rest..., t);
  if (dx) backward(WithGradient{volume, in_memory_order(*dx, t)}, points, rest..., t);
  if (dpoints) backward(volume, WithGradient{points, *dpoints}, rest..., t);
}

/// Atomics on 16-bit elements are slow unless channels come in pairs. With enough of them, it pays to sum in f32 and
/// convert, as the derived gradient does.
bool is_faster_in_f32(const Array& x, const Array& g) {
  bool has_pairs = !SampleTiling::of(x).is_planar && x.size(1) % 2 == 0;
  return size_of(x.dtype()) == 2 && !has_pairs && g.element_count() >= std::max<int64_t>(x.element_count(), 1 << 20);
}

}  // namespace

void grid_sample_backward(const Array& x, const Array& points, const Array& g, SampleOptions options, bool repeatable,
                          const MaybeArray& dx, const MaybeArray& dpoints, const Stream& stream) {
  static const Derived backward(Kernel(sample_kernel, "grid_sample"));
  if (options.interpolation == Interpolation::linear && (!dx || repeatable || !is_faster_in_f32(x, g)))
    return linear_sample_backward(x, points, g, options, repeatable, dx, dpoints, stream);
  Array out = scratch({1}, g.dtype(), g.device(), stream).broadcast_to(g.shape());
  pull_back(backward.on(stream, repeatable), x, points, dx, dpoints, seeded(g, out), options);
}

void grid_sample_second(const Array& x, const Array& points, const Array& g, const MaybeArray& of_dx,
                        const MaybeArray& of_dpoints, SampleOptions options, bool repeatable, const MaybeArray& dx,
                        const Array& dpoints, const Array& dg, const Stream& stream) {
  static const Kernel kernel(sample_change_kernel, "sample_change");
  static const Derived backward(kernel);
  SampleTiling t = SampleTiling::of(x);
  kernel.on(stream)(in_memory_order(x, t), points, dg, of_dx, of_dpoints, options, t);
  pull_back(backward.on(stream, repeatable), x, points, dx, dpoints, seeded(g, dg), of_dx, of_dpoints, options);
}

}  // namespace tegula::ops
