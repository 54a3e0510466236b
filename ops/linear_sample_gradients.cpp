// grid_sample's backward pass for linear interpolation, by hand. Unlike the derived one, it adds to a 16-bit volume in
// that type, and bounds a fixed-point sum from the incoming gradient alone, without a sweep that finds every term.
#include <bit>
#include <cmath>

#include "cells.h"
#include "gradients.h"

namespace tegula::ops {
namespace {

/// The value of one unit of a fixed-point sum: the largest gradient times `headroom`, a small power of two.
Tile fixed_point_unit(const Tensor& largest, const Tile& headroom) {
  return maximum(Tile(largest(0)), 1e-280) * headroom;
}

/// With `dpoints`, a block takes every channel. `dx` is i64 if `largest` is given.
void linear_sample_backward_kernel(Tensor x, Tensor points, Tensor g, const MaybeTensor& dx, const MaybeTensor& dpoints,
                                   const MaybeTensor& largest, Tile headroom, SampleOptions options, SampleTiling t) {
  require(points.size(0) == x.size(0) && points.size(2) == x.rank() - 2);
  require(g.size(0) == x.size(0) && g.size(1) == x.size(1) && g.size(2) == points.size(1));
  if (dx) require_same_shape(x, *dx);
  Tile chunks = ceil_div(x.size(1), t.channels);
  std::array at = grid({x.size(0), dpoints ? full({}, 1, i64) : chunks, ceil_div(points.size(1), t.points)});
  const Tile &n = at[0], &i = at[2];
  Cells cells(x[n], points[n], i, t.points, options);
  DType type = cells.weight(0).dtype();
  std::vector<Tile> pulls(cells.axes(), zeros({t.points, t.channels}, type));
  auto take_chunk = [&](const Tile& j) {
    Tile channels = (j * t.channels + arange(t.channels)).unsqueeze(0);
    Tile above = load(g[n].permute({1, 0}).tile({t.points, t.channels}, {i, j})).to(type);
    for (int corner = 0; dpoints && corner < cells.size(); ++corner) {
      Tile pull = (load(cells.at(x[n], channels, corner)) * above).fill(0);
      for (int axis = 0; axis < cells.axes(); ++axis) pulls[axis] += pull * cells.weight(corner, axis);
    }
    for (int corner = 0; dx && corner < cells.size(); ++corner) {
      Tile share = cells.weight(corner) * above;
      atomic_add(cells.at((*dx)[n], channels, corner),
                 largest ? round(share.to(f64) / fixed_point_unit(*largest, headroom)).to(i64) : share);
    }
  };
  if (!dpoints) return take_chunk(at[1]);
  along_chunks(chunks, t.has_every_channel, take_chunk);
  for (int axis = 0; axis < cells.axes(); ++axis)
    store((*dpoints)[n].tile({t.points, 1}, {i, axis}), sum(pulls[axis], 1));
}

void largest_kernel(Tensor g, Tensor largest, const Shape& tile) {
  Tiles G = g.tiles(tile);
  atomic_max(largest.at(0), amax(abs(load(G(grid(G))))).fill(0));
}

void from_fixed_point_kernel(Tensor sums, Tensor dx, Tensor largest, Tile headroom, const Shape& tile) {
  Tiles Sums = sums.tiles(tile);
  std::vector<Tile> at = grid(Sums);
  store(dx.tiles(tile)(at), load(Sums(at)).to(f64) * fixed_point_unit(largest, headroom));
}

}  // namespace

void linear_sample_backward(const Array& x, const Array& points, const Array& g, SampleOptions options, bool repeatable,
                            const MaybeArray& dx, const MaybeArray& dpoints, const Stream& stream) {
  static const Kernel kernel(linear_sample_backward_kernel, "linear_sample_backward"),
      find_largest(largest_kernel, "largest"), from_fixed_point(from_fixed_point_kernel, "from_fixed_point");
  auto tile_of = [](const Array& array) { return grown(Shape(array.rank(), 1), array.shape(), 4096); };
  // No sum can exceed the largest gradient times the number of points, so with this unit every sum fits in 62 bits.
  double headroom = std::ldexp(1.0, static_cast<int>(std::bit_width(static_cast<uint64_t>(points.size(1)))) - 62);
  MaybeArray sums = dx, largest;
  if (dx && repeatable) {
    sums = scratch({dx->element_count()}, i64, x.device(), stream).as_strided(dx->shape(), dx->strides());
    fill_with_zeros(largest.emplace(scratch({1}, f64, x.device(), stream)), stream);
    find_largest.on(stream)(g, *largest, tile_of(g));
  }
  if (sums) fill_with_zeros(*sums, stream);
  SampleTiling tiling = SampleTiling::of(x);
  bool is_apart = tiling.is_planar && dx && dpoints;
  kernel.on(stream)(x, points, g, sums, is_apart ? std::nullopt : dpoints, largest, headroom, options, tiling);
  if (is_apart) kernel.on(stream)(x, points, g, std::nullopt, dpoints, std::nullopt, headroom, options, tiling);
  if (!largest) return;
  std::vector<Array> flat = with_fewest_axes({&*sums, &*dx});
  from_fixed_point.on(stream)(flat[0], flat[1], *largest, headroom, tile_of(flat[0]));
}

}  // namespace tegula::ops
