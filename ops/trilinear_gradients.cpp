// A corner's weight is a product of one factor for each axis, t or 1 - t. A derivative replaces a factor by its slope.
#include <algorithm>

#include "gradients.h"

namespace tegula::ops {
namespace {

struct Corners {
  /// `points` is (N,3). The tiles are (rows,8,1).
  Corners(const Tensor& points, const Tile& i, int64_t rows, DType type) {
    for (int axis = 0; axis < 3; ++axis) {
      Tile is_far = (arange(8).reshape({8, 1}) >> (2 - axis) & 1) == 1,
           t = (coordinate(points, i, rows, axis).to(type) + 1) / 2;
      factors[axis] = where(is_far, t, 1 - t);
      slopes[axis] = where(is_far, 0.5, -0.5).to(type);
    }
  }

  static Window place(const Tensor& points, const Tile& i, int64_t rows, int axis) {
    return points.unsqueeze(2).tile({rows, 1, 1}, {i, axis, 0});
  }
  static Tile coordinate(const Tensor& points, const Tile& i, int64_t rows, int axis) {
    return load(place(points, i, rows, axis));
  }

  /// The weights, differentiated along up to two different axes.
  Tile weights(int first = -1, int second = -1) const {
    auto part = [&](int axis) { return axis == first || axis == second ? slopes[axis] : factors[axis]; };
    return part(0) * part(1) * part(2);
  }

  std::array<Tile, 3> factors, slopes;
};

Tile points_grid(const Tensor& feats, const Tensor& points, const Tensor& g, int64_t rows) {
  require(feats.size(1) == 8 && points.size(1) == 3 && points.size(0) == feats.size(0));
  require(g.size(0) == feats.size(0) && g.size(1) == feats.size(2));
  return grid({ceil_div(feats.size(0), rows)})[0];
}

void trilinear_backward_kernel(Tensor feats, Tensor points, Tensor g, const MaybeTensor& dfeats,
                               const MaybeTensor& dpoints, int64_t rows, int64_t cols, bool is_whole) {
  if (is_whole) require(feats.size(2) == cols);
  if (dfeats) require_same_shape(feats, *dfeats);
  if (dpoints) require_same_shape(points, *dpoints);
  DType type = working_type(feats.dtype());
  Tile i = points_grid(feats, points, g, rows), pulls = zeros({rows, 3, 1}, type);
  std::array t = split<3>((load(points.unsqueeze(2).tile({rows, 3, 1}, {i, 0, 0})).to(type) + 1) / 2, 1);
  along_chunks(ceil_div(feats.size(2), cols), is_whole, [&](const Tile& j) {
    // Forward through the three interpolations, and then back.
    Tile f = load(feats.tile({rows, 8, cols}, {i, 0, j})).to(type),
         above = load(g.unsqueeze(1).tile({rows, 1, cols}, {i, 0, j})).to(type);
    std::array<Tile, 3> parts;
    for (int axis = 0; axis < 3; ++axis) {
      auto [low, high] = split<2>(f, 1);
      parts[axis] = high - low;
      f = lerp(low, high, t[axis]);
    }
    for (int axis = 3; axis-- > 0;) {
      parts[axis] = sum(sum(parts[axis] * above, 1), 2);
      above = join({above * (1 - t[axis]), above * t[axis]}, 1);
    }
    pulls += join({parts[0], parts[1], parts[2]}, 1).fill(0);
    if (dfeats) store(dfeats->tile({rows, 8, cols}, {i, 0, j}), above);
  });
  if (dpoints) store(dpoints->unsqueeze(2).tile({rows, 3, 1}, {i, 0, 0}), pulls / 2);
}

void trilinear_second_kernel(Tensor feats, Tensor points, Tensor g, Tensor of_dfeats, Tensor of_dpoints, Tensor dfeats,
                             Tensor dpoints, Tensor dg, int64_t rows, int64_t cols) {
  for (const Tensor& other : {of_dfeats, dfeats}) require_same_shape(feats, other);
  DType type = working_type(feats.dtype());
  Tile i = points_grid(feats, points, g, rows), pulls = zeros({rows, 8, 1}, type), other_pulls = pulls;
  Corners corners(points, i, rows, type);
  // How the weights, or one of their derivatives, change in the direction `of_dpoints`.
  auto change = [&](int derived) {
    Tile total = zeros({}, type);
    for (int axis = 0; axis < 3; ++axis) {
      if (axis != derived)
        total = total + Corners::coordinate(of_dpoints, i, rows, axis) * corners.weights(axis, derived);
    }
    return total;
  };
  Tile moved = change(-1);
  along_chunks(ceil_div(feats.size(2), cols), false, [&](const Tile& j) {
    auto corner_tile = [&](const Tensor& x) { return x.tile({rows, 8, cols}, {i, 0, j}); };
    auto point_tile = [&](const Tensor& x) { return x.unsqueeze(1).tile({rows, 1, cols}, {i, 0, j}); };
    Tile above = load(point_tile(g)).to(type), f = load(corner_tile(feats)), other = load(corner_tile(of_dfeats));
    pulls += sum(f * above, 2);
    other_pulls += sum(other * above, 2);
    store(corner_tile(dfeats), moved * above);
    store(point_tile(dg), sum(corners.weights() * other + moved * f, 1));
  });
  std::array changes{change(0), change(1), change(2)};
  for (int axis = 0; axis < 3; ++axis)
    store(Corners::place(dpoints, i, rows, axis), sum(other_pulls * corners.weights(axis) + pulls * changes[axis], 1));
}

}  // namespace

void trilinear_backward(const Array& feats, const Array& points, const Array& g, const MaybeArray& dfeats,
                        const MaybeArray& dpoints, const Stream& stream) {
  static const Kernel kernel(trilinear_backward_kernel, "trilinear_backward");
  int64_t features = feats.size(2);
  bool is_whole = (features >= 1 && features <= 32) || features == covering(features, 256);
  int64_t cols = is_whole ? features : covering(features, 256);
  kernel.on(stream)(feats, points, g, dfeats, dpoints, covering(ceil_div(512, cols * size_of(feats.dtype())), 256),
                    cols, is_whole);
}

void trilinear_second(const Array& feats, const Array& points, const Array& g, const Array& of_dfeats,
                      const Array& of_dpoints, const Array& dfeats, const Array& dpoints, const Array& dg,
                      const Stream& stream) {
  static const Kernel kernel(trilinear_second_kernel, "trilinear_second");
  int64_t cols = covering(feats.size(2), 128);
  kernel.on(stream)(feats, points, g, of_dfeats, of_dpoints, dfeats, dpoints, dg, 128 / cols, cols);
}

}  // namespace tegula::ops
