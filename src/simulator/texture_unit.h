// What the GPU's texture unit gives. A test holds it to results that were recorded on an H100.
#pragma once

#include "ir/texels.h"

namespace tegula::simulator {

/// The coordinates are for the texture's axes from slowest to fastest.
float filtered(const ir::TexelReader& texels, const std::vector<float>& coordinates);

}  // namespace tegula::simulator
