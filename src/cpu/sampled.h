#pragma once

#include "ir/texels.h"

namespace tegula::cpu {

/// A texture at one point, filtered with exact weights. NaN counts as the coordinate 0.
double sampled(const ir::TexelReader& texels, const std::vector<double>& coordinates);

}  // namespace tegula::cpu
