// The thread IR as CUDA C++ that includes no header.
#pragma once

#include <string>

#include "ir/ir.h"

namespace tegula::cuda {

/// The kernel takes `ir::parameters_of(threads)`. A wide one then takes the number of its launch's first block.
std::string emit(const ir::Function& threads);

/// The name of the `__global__` function.
std::string entry_name(const ir::Function& threads);

}  // namespace tegula::cuda
