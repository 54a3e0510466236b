// The fast forms of the functions of f32, in terms of the GPU's special function instructions.
#pragma once

#include "language/recorder.h"

namespace tegula::detail {

/// Whether the kernel's grid has asked for them throughout.
bool wants_fast_math(const Recorder& recorder);
/// Records the fast form of an elementwise operation, or the operation itself if it has none.
ir::Value apply_fast(Recorder& recorder, ir::Code code, const ir::Values& operands);

}  // namespace tegula::detail
