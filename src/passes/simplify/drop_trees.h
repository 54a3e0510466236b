// A reduction by the author's own function comes with a tree of halves, which defines it. On a GPU the halves soon lie
// in different threads, and each level would cost an exchange of whole vectors.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// Removes the trees. The later passes then apply each formula in the order that its tiles' layout makes cheap.
void drop_trees(ir::Function& function);

}  // namespace tegula::passes
