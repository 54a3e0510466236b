#include "cpu/sampled.h"

#include <cmath>

#include "support/numbers.h"

namespace tegula::cpu {

double sampled(const ir::TexelReader& texels, const std::vector<double>& coordinates) {
  const TextureOptions& options = texels.texture.texture;
  bool is_linear = options.filter == TextureOptions::Filter::linear;
  Shape corner(coordinates.size()), corners(coordinates.size(), is_linear ? 2 : 1);
  double total = 0;
  do {
    Shape positions;
    double weight = 1;
    for (size_t axis = 0; axis < coordinates.size(); ++axis) {
      double at = std::isnan(coordinates[axis]) ? 0 : std::clamp(coordinates[axis], -0x1p30, 0x1p30);
      at = at * static_cast<double>(options.normalised ? texels.texture.sizes[axis] : 1) - (is_linear ? 0.5 : 0);
      positions.push_back(static_cast<int64_t>(std::floor(at)) + corner[axis]);
      if (is_linear) weight *= 1 - std::abs(at - static_cast<double>(positions.back()));
    }
    if (weight > 0) total += weight * texels(positions);
  } while (advance(corner, corners));
  return total;
}

}  // namespace tegula::cpu
