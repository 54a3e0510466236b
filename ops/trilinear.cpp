#include <algorithm>

#include "common.h"

namespace tegula::ops {
namespace {

/// Up to this many features, the kernel is compiled for their exact number, so that whole points move as vectors.
constexpr int64_t few_features = 32;
/// The same for a large call, if no vector divides their number.
constexpr int64_t few_odd_features = 256;

void trilinear_kernel(Tensor feats, Tensor points, Tensor out, int64_t rows, int64_t cols, bool whole_points) {
  require(feats.size(1) == 8 && points.size(1) == 3 && points.size(0) == feats.size(0));
  require(out.size(0) == feats.size(0) && out.size(1) == feats.size(2));
  if (whole_points) require(feats.size(2) == cols);
  DType type = working_type(feats.dtype());
  auto [i, j] = grid(out.tiles({rows, cols}));
  Tile t = (load(points.unsqueeze(2).tile({rows, 3, 1}, {i, 0, 0})).to(type) + 1) / 2;
  Tile f = load(feats.tile({rows, 8, cols}, {i, 0, j})).to(type);
  for (int axis = 0; axis < 3; ++axis) {
    auto [low, high] = split<2>(f, 1);
    f = lerp(low, high, t.slice(1, axis, axis + 1));
  }
  store(out.tile({rows, cols}, {i, j}), f.squeeze(1));
}

Shape blended_shape(const Array& feats, const Array& points) {
  if (feats.rank() != 3 || feats.size(1) != 8)
    refuse("trilinear", "feats must have shape (N,8,F), but is " + to_string(feats));
  if (points.rank() != 2 || points.size(1) != 3 || points.size(0) != feats.size(0)) {
    refuse("trilinear", "points must have shape " + to_string(Shape{feats.size(0), 3}) + " to match feats, but is " +
                            to_string(points));
  }
  check_float("trilinear", "feats", feats);
  if (points.dtype() != feats.dtype() && points.dtype() != working_type(feats.dtype())) {
    refuse("trilinear", "points is " + to_string(points.dtype()) + " and feats is " + to_string(feats.dtype()) +
                            "; they must match, except that 16-bit feats may come with f32 points");
  }
  return {feats.size(0), feats.size(2)};
}

}  // namespace

void trilinear(const Array& feats, const Array& points, const Array& out, const Stream& stream) {
  static const Kernel kernel(trilinear_kernel, "trilinear");
  check_output("trilinear", out, feats.dtype(), blended_shape(feats, points));
  int64_t features = feats.size(2), bytes = size_of(feats.dtype());
  bool is_odd = features % vector_elements(feats.dtype()) != 0 && bytes <= 2 && is_worth_own_kernel(feats);
  bool whole_points = features >= 1 && features <= (is_odd ? few_odd_features : few_features);
  // Small blocks, down to one warp, keep the memory busiest.
  int64_t cols = whole_points ? features : covering(features, 1024 / bytes);
  int64_t rows = whole_points
                     ? std::max<int64_t>(covering(ceil_div(384, cols * bytes), 256), features <= few_features ? 8 : 2)
                     : 2048 / (cols * bytes);
  kernel.on(stream)(feats, points, out, rows, cols, whole_points);
}

Array trilinear(const Array& feats, const Array& points, const Stream& stream) {
  Array out = Array::empty(blended_shape(feats, points), feats.dtype(), feats.device());
  trilinear(feats, points, out, stream);
  return out;
}

}  // namespace tegula::ops
