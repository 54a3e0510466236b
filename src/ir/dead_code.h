#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Removes the operations, loop variables and branch results on which no store or pinned operation depends.
void remove_dead_code(Function& function);

}  // namespace tegula::ir
