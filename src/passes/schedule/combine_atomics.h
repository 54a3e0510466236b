// Many atomic updates of a small tensor all wait for the same few lines of L2. So each block makes them on a copy in
// shared memory, and adds that copy to the tensor when it ends. The blocks are persistent, so that few copies are
// added.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void combine_atomics(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
