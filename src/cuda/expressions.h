#pragma once

#include "cuda/spelling.h"

namespace tegula::cuda {

/// The CUDA expression for a pure operation of the thread IR, given its operands' names.
std::string expression(const ir::Function& function, const ir::Op& op, const std::vector<std::string>& operands,
                       Helpers& helpers);

}  // namespace tegula::cuda
