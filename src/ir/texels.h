// A texture's elements, for the devices that hold them in ordinary memory.
#pragma once

#include "ir/arguments.h"

namespace tegula::ir {

/// One channel of a texture.
struct TexelReader {
  const ArgumentValue& texture;
  DType dtype;
  int channel;

  /// The texel at these positions, which may lie outside.
  double operator()(const Shape& positions) const;
};

}  // namespace tegula::ir
