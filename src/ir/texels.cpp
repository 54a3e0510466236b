#include "ir/texels.h"

#include "support/numbers.h"

namespace tegula::ir {

double TexelReader::operator()(const Shape& positions) const {
  using enum TextureOptions::Outside;
  int64_t offset = channel;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    int64_t size = texture.sizes[axis], at = positions[axis];
    if (texture.texture.outside == zeros && (at < 0 || at >= size)) return 0;
    if (texture.texture.outside == wrap) at = floor_mod(at, size);
    if (texture.texture.outside == mirror) at = std::min(floor_mod(at, 2 * size), floor_mod(-1 - at, 2 * size));
    offset += std::clamp<int64_t>(at, 0, size - 1) * texture.strides[axis];
  }
  Number texel = read_number(texture.data + offset * texture.element_bytes, dtype);
  return dtype == u8 ? static_cast<double>(texel.bits) / UINT8_MAX : texel.real();
}

}  // namespace tegula::ir
