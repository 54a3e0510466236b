// Says when each wgmma is waited for. A run of dots (see runs.h) gets one wait, before the next work. A stage that a
// running dot may be reading is released only after that wait.
//
// If a loop both ends and starts with a run, the last run is left running into the next iteration, so that the tensor
// cores do not drain in between. If the loop has no work at all, each iteration waits only for the one before it.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void await_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
