#pragma once

#include "cuda/spelling.h"

namespace tegula::cuda {

/// The name of a helper `(pointer, value)`, or `(pointer, value, expected)`, that gives the old value if `returns`.
std::string atomic_helper(Helpers& helpers, ir::Atomic kind, const ir::Type& type, bool returns);

}  // namespace tegula::cuda
