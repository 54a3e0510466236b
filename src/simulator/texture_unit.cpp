#include "simulator/texture_unit.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/numbers.h"

namespace tegula::simulator {
namespace {

/// Positions and weights have 8 bits after the point.
constexpr int64_t one = 256;

/// Counted from the centre of texel 0 for a linear filter, and from its edge otherwise.
int64_t fixed_position(float coordinate, int64_t size, const TextureOptions& options) {
  double at = std::isnan(coordinate) ? 0 : std::clamp<double>(coordinate, -0x1p30, 0x1p30);
  // A normalised coordinate keeps 21 bits after the point.
  if (options.normalised) at = std::floor(at * 0x1p21) / 0x1p21 * static_cast<double>(size);
  if (options.filter == TextureOptions::Filter::nearest) return static_cast<int64_t>(std::floor(at * one));
  int64_t position = static_cast<int64_t>(std::floor(at * one + 0.5)) - one / 2;
  return options.outside == TextureOptions::Outside::clamp ? std::clamp<int64_t>(position, 0, (size - 1) * one)
                                                           : position;
}

/// Shares a weight between two neighbours. The share of the neighbour `rounded` is rounded, and the other gets the
/// rest.
std::array<int64_t, 2> shares(int64_t weight, int64_t fraction, int64_t rounded) {
  int64_t share = (weight * (rounded == 1 ? fraction : one - fraction) + one / 2) / one;
  return rounded == 1 ? std::array{weight - share, share} : std::array{share, weight - share};
}

/// The whole weight is shared out along z, then along x, and then along y, so that the weights always sum to one.
int64_t weight_of(Shape corner, Shape fractions) {
  corner.insert(corner.begin(), 3 - corner.size(), 0);
  fractions.insert(fractions.begin(), 3 - fractions.size(), 0);
  constexpr int z = 0, y = 1, x = 2;
  int64_t of_plane = shares(one, fractions[z], 1)[corner[z]];
  int64_t of_column = shares(of_plane, fractions[x], 1)[corner[x]];
  return shares(of_column, fractions[y], corner[x])[corner[y]];
}

/// A result has 16 bits, unless the texels are f32.
float rounded_result(double value, DType texels) {
  if (texels == f16) return float_from_narrow(narrow_from_float(static_cast<float>(value), f16), f16);
  return static_cast<float>(texels == u8 ? std::round(value * UINT16_MAX) / UINT16_MAX : value);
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
    for (size_t axis = 0; axis < first.size(); ++axis) positions[axis] += corner[axis];
    if (int64_t weight = weight_of(corner, fractions); weight > 0)
      total += static_cast<double>(weight) * texels(positions);
  } while (advance(corner, corners));
  return rounded_result(total / one, texels.dtype);
}

}  // namespace tegula::simulator
