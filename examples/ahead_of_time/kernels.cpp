// Two kernels, and the types and ranks for which they become C functions.
#include "tegula/export.h"
#include "tegula/tegula.h"

using namespace tegula;

void trilinear(Tensor feats, Tensor points, Tensor out, int rows, int cols) {
  require(feats.size(1) == 8 && points.size(1) == 3 && points.size(0) == feats.size(0),
          "the shapes must be (N,8,F) and (N,3)");
  require(out.size(0) == feats.size(0) && out.size(1) == feats.size(2), "the result must be (N,F)");
  auto [i, j] = grid(out.tiles({rows, cols}));
  Tile t = (load(points.unsqueeze(2).tile({rows, 3, 1}, {i, 0, 0})) + 1) / 2;
  Tile f = load(feats.tile({rows, 8, cols}, {i, 0, j}));
  for (int axis = 0; axis < 3; ++axis) {
    auto [low, high] = split<2>(f, 1);
    f = lerp(low, high, t.slice(1, axis, axis + 1));
  }
  store(out.tile({rows, cols}, {i, j}), f.squeeze(1));
}

void scaled_matmul(Tensor a, Tensor b, Tensor c, Tile scale) {
  require(c.size(0) == a.size(0) && c.size(1) == b.size(1), "the result must be (M,N)");
  auto A = a.tiles({128, 64}), B = b.tiles({64, 256}), C = c.tiles({128, 256});
  auto [i, j] = grid(C);
  Tile acc = zeros({128, 256}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(C(i, j), acc * scale);
}

Array like(DType dtype, const Shape& shape) { return Array::empty(shape, dtype, Device::meta()); }

TEGULA_AHEAD_OF_TIME(trilinear_f32, trilinear, like(f32, {64, 8, 256}), like(f32, {64, 3}), like(f32, {64, 256}), 2,
                     256);
TEGULA_AHEAD_OF_TIME(matmul_bf16, scaled_matmul, like(bf16, {64, 64}), like(bf16, {64, 64}), like(bf16, {64, 64}),
                     1.0F);
