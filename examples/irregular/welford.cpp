// Normalises each row. One reduction gives its mean and its variance, by Welford's method.
#include "tegula/tegula.h"

using namespace tegula;

void standardise(Tensor x, Tensor out) {
  int64_t length = x.constant_size(1);
  auto [i] = grid({x.size(0)});
  Tile row = load(whole(x[i])).to(f32);
  // Each side is a count, a mean, and a sum of squared deviations.
  auto merge = [](const std::vector<Tile>& a, const std::vector<Tile>& b) {
    Tile count = a[0] + b[0], share = b[0] / maximum(count, 1), gap = b[1] - a[1];
    Tile mean = a[1] + gap * share, between = gap * gap * a[0] * share;
    return std::vector{count, mean, a[2] + b[2] + between};
  };
  std::vector<Tile> moments = reduce({full({length}, 1, f32), row, zeros({length}, f32)}, 0, {0, 0, 0}, merge);
  store(out[i].tile({length}, {0}), (row - moments[1]) * rsqrt(moments[2] / length + 1e-5));
}
TEGULA_EXPORT(standardise);
