// Texture memory: read-only arrays of one to three axes, which the GPU filters as it reads them.
#pragma once

#include "tegula/array.h"
#include "tegula/tensor.h"

namespace tegula {

namespace detail {
struct TextureAccess;
}

struct TextureOptions {
  enum class Filter : uint8_t { nearest, linear };
  /// What lies outside: the nearest texel, zeros, repeats, or mirrored repeats. The last two need `normalised`.
  enum class Outside : uint8_t { clamp, zeros, wrap, mirror };
  Filter filter = Filter::linear;
  Outside outside = Outside::clamp;
  /// Whether coordinates run from 0 to 1 along each axis, and not from 0 to its size.
  bool normalised = false;
};

/// The host's handle to a texture: what a kernel receives as a `Texture`. Copies of it share the memory.
class Texels {
 public:
  /// Copies an array into texture memory on its device, and waits for that. The array has one to three axes, and then
  /// one of 1, 2 or 4 channels. It is f32, f16, or u8, whose 0 to 255 are read as 0 to 1.
  explicit Texels(const Array& array, TextureOptions options = {});

 private:
  friend struct detail::TextureAccess;
  Array array_;
  TextureOptions options_;
};

class Texture {
 public:
  /// Neither counts the channels as an axis.
  int rank() const { return texels_.rank() - 1; }
  Tile size(int axis, SourceLine where = SourceLine()) const;

 private:
  friend struct detail::TextureAccess;
  explicit Texture(Tensor texels) : texels_(std::move(texels)) {}
  Tensor texels_;
};

/// The texture at these points, as f32. It takes one coordinate for each axis, in the array's order, and they
/// broadcast. The result has one more axis, for the channels. The centre of texel i is at i + 0.5.
///
/// A GPU, and the simulator, round the weights of a linear filter to multiples of 1/256.
Tile sample(const Texture& texture, const std::vector<Operand>& coordinates, SourceLine where = SourceLine());

}  // namespace tegula
