// The CUDA C++ for one operation: an expression if it has a result, else a statement without its semicolon.
#pragma once

#include "cuda/spelling.h"

namespace tegula::cuda {

struct Spelling {
  const ir::Function& function;
  const ir::Op& op;
  /// Their names.
  const std::vector<std::string>& operands;
  Helpers& helpers;
};

/// Of a pure operation.
std::string expression(const Spelling& spelling);
/// `read_only` if the kernel never writes that memory.
std::string access(const Spelling& spelling, bool read_only);
/// For the tensor cores, and the loads and stores of their fragments.
std::string matrix_instruction(const Spelling& spelling);
/// For what goes on behind a warp's back.
std::string asynchronous_instruction(const Spelling& spelling);
/// Barriers, checks, prints and the author's PTX.
std::string statement(const Spelling& spelling);

}  // namespace tegula::cuda
