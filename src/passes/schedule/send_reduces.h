// Part of `build_rings`: lets a spare producer warp start the bulk reduce of a `copy_out` in a loop. Starting it takes
// a warp hundreds of cycles, in which the tensor cores would wait for that warp's next dot.
//
// The tile gets a ring of one stage. The consumers `produce` into that, and a `send` empties it.
#pragma once

#include "passes/schedule/ring_plan.h"

namespace tegula::passes {

/// Leaves room for the rings in `plans`, which have no stages yet.
void send_reduces(ir::Function& function, const ir::Target& target, std::vector<PlannedRing>& plans);

}  // namespace tegula::passes
