#include "simulator/texture_unit.h"

#include <cmath>

#include "support/numbers.h"

namespace tegula::simulator {

float filtered(const ir::TexelReader& texels, const std::vector<float>& coordinates) {
  const TextureOptions& options = texels.texture.texture;
  bool is_linear = options.filter == TextureOptions::Filter::linear;
  Shape corner(coordinates.size()), corners(coordinates.size(), is_linear ? 2 : 1);
  double total = 0;
  do {
    Shape positions;
    double weight = 1;
    for (size_t axis = 0; axis < coordinates.size(); ++axis) {
      double at = coordinates[axis] * static_cast<double>(options.normalised ? texels.texture.sizes[axis] : 1) -
                  (is_linear ? 0.5 : 0);
      positions.push_back(static_cast<int64_t>(std::floor(at)) + corner[axis]);
      if (is_linear) weight *= 1 - std::abs(at - static_cast<double>(positions.back()));
    }
    if (weight > 0) total += weight * texels(positions);
  } while (advance(corner, corners));
  return static_cast<float>(total);
}

}  // namespace tegula::simulator
