// trilinear's backward pass is written by hand, since the derived one is slower for narrow points. Its own gradient is
// derived.
#include "gradients.h"

namespace tegula::ops {
namespace {

struct PointChunks {
  int64_t rows, cols;
  bool is_whole;
  bool operator==(const PointChunks&) const = default;

  static PointChunks of(const Array& feats) {
    int64_t features = feats.size(2);
    bool is_whole = (features >= 1 && features <= 32) || features == covering(features, 256);
    int64_t cols = is_whole ? features : covering(features, 256);
    return {covering(ceil_div(512, cols * size_of(feats.dtype())), 256), cols, is_whole};
  }
};

void trilinear_backward_kernel(Tensor feats, Tensor points, Tensor g, const MaybeTensor& dfeats,
                               const MaybeTensor& dpoints, PointChunks chunks) {
  int64_t rows = chunks.rows, cols = chunks.cols;
  require(feats.size(1) == 8 && points.size(1) == 3 && points.size(0) == feats.size(0));
  require(g.size(0) == feats.size(0) && g.size(1) == feats.size(2));
  if (chunks.is_whole) require(feats.size(2) == cols);
  if (dfeats) require_same_shape(feats, *dfeats);
  if (dpoints) require_same_shape(points, *dpoints);
  DType type = working_type(feats.dtype());
  Tile i = grid({ceil_div(feats.size(0), rows)})[0], pulls = zeros({rows, 3, 1}, type);
  std::array t = split<3>((load(points.unsqueeze(2).tile({rows, 3, 1}, {i, 0, 0})).to(type) + 1) / 2, 1);
  along_chunks(ceil_div(feats.size(2), cols), chunks.is_whole, [&](const Tile& j) {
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

}  // namespace

void trilinear_backward(const Array& feats, const Array& points, const Array& g, const MaybeArray& dfeats,
                        const MaybeArray& dpoints, const Stream& stream) {
  static const Kernel kernel(trilinear_backward_kernel, "trilinear_backward");
  kernel.on(stream)(feats, points, g, dfeats, dpoints, PointChunks::of(feats));
}

void trilinear_second(const Array& feats, const Array& points, const Array& g, const Array& of_dfeats,
                      const Array& of_dpoints, const Array& dfeats, const Array& dpoints, const Array& dg,
                      const Stream& stream) {
  static const Backward backward(Kernel(trilinear_backward_kernel, "trilinear_backward"));
  backward.on(stream)(WithGradient{feats, dfeats}, WithGradient{points, dpoints}, WithGradient{g, dg},
                      seeded(of_dfeats, dfeats), seeded(of_dpoints, dpoints), PointChunks::of(feats));
}

}  // namespace tegula::ops
