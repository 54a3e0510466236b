#include "simulator/texture_unit.h"

#include <algorithm>
#include <cmath>

#include "support/numbers.h"

namespace tegula::simulator {
namespace {

/// Positions and weights have 8 bits after the point.
constexpr int64_t one = 256;

/// In units of 1/256 of a texel, from the centre of texel 0 for a linear filter and from its edge otherwise.
int64_t fixed_position(float coordinate, int64_t size, const TextureOptions& options) {
  double at = std::isnan(coordinate) ? 0 : std::clamp<double>(coordinate, -0x1p30, 0x1p30);
  at *= static_cast<double>(one * (options.normalised ? size : 1));
  bool is_linear = options.filter == TextureOptions::Filter::linear;
  return static_cast<int64_t>(is_linear ? std::floor(at + 0.5) - one / 2.0 : std::floor(at));
}

}  // namespace

float filtered(const ir::TexelReader& texels, const std::vector<float>& coordinates) {
  const TextureOptions& options = texels.texture.texture;
  Shape first, fractions;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    int64_t at = fixed_position(coordinates[axis], texels.texture.sizes[axis], options);
    first.push_back(floor_div(at, one));
    fractions.push_back(floor_mod(at, one));
  }
  if (options.filter == TextureOptions::Filter::nearest) return static_cast<float>(texels(first));

  Shape corner(first.size()), corners(first.size(), 2);
  double total = 0;
  do {
    Shape positions = first;
    double weight = 1;
    for (size_t axis = 0; axis < first.size(); ++axis) {
      positions[axis] += corner[axis];
      weight *= static_cast<double>(corner[axis] == 1 ? fractions[axis] : one - fractions[axis]) / one;
    }
    if (weight > 0) total += weight * texels(positions);
  } while (advance(corner, corners));
  return static_cast<float>(total);
}

}  // namespace tegula::simulator
