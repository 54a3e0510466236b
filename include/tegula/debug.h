// Looking inside a running kernel. Both are slow.
#pragma once

#include <string>

#include "tegula/tile.h"

namespace tegula {

/// Writes a line such as "block (2,0) label[1,5] = 0.25" to the standard output for each present element, in any order.
/// A GPU's lines appear when the host next waits for it.
void print(const std::string& label, const Operand& tile);

/// Stops the kernel if any present element of `condition` is false. The host's devices throw an Error with the
/// message. A GPU prints it, and then fails all further work in this process, as after CUDA's own assert.
void assert_that(const Operand& condition, const std::string& message);

}  // namespace tegula
