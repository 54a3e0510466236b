#pragma once

#include "tegula/texture.h"

namespace tegula::detail {

/// Inside Tegula, a texture travels as a tensor argument. On a GPU, that tensor's address is the texture's handle.
struct TextureAccess {
  static const Array& array(const Texels& texels) { return texels.array_; }
  static const TextureOptions& options(const Texels& texels) { return texels.options_; }
  static Texture texture(const Tensor& texels) { return Texture(texels); }
  static const Tensor& tensor(const Texture& texture) { return texture.texels_; }
};

}  // namespace tegula::detail
