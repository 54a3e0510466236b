// The instructions of the special function unit. Their tables are not published, so the results here are not the GPU's
// bit for bit. But each is cut to the precision that the GPU's has, so that a kernel's errors are as large here as
// there.
#pragma once

#include "ir/codes.h"

namespace tegula::simulator {

float special_function(ir::Code code, float x);

}  // namespace tegula::simulator
