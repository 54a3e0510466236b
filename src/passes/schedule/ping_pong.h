// Ping-pong. Warpgroups that run in step all want the tensor cores at once, and then all leave them idle. Here one turn
// goes round them. A warpgroup holds it for a run of dots (see runs.h), which may wrap round the end of the loop, and
// passes it on as soon as the last of those is started. The loop's body keeps its order.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// Leaves alone a loop that has a barrier, at which the holder would wait for the others for ever.
void ping_pong(ir::Function& function);

}  // namespace tegula::passes
