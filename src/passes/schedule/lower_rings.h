// Turns rings into mbarriers. Each stage has two. It is full once every warp that fills it has arrived, and their
// copies are done. It is empty once every consumer warp has arrived, or the thread that does its `send`. Each side
// counts stages over two phases, and waits for the parity of the phase that it needs.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void lower_rings(ir::Function& function);

}  // namespace tegula::passes
