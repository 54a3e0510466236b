// Gives a while loop a counted range, where its condition bounds a counter, as `k * 32 < n && ...` does. The counter
// then is the loop's index, whose range is known, so its arithmetic can be narrowed to 32 bits. If that was the whole
// condition, the loop is an ordinary one, and its loads can run ahead.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void count_iterations(ir::Function& function);

}  // namespace tegula::passes
