// Splits the kernel into two roles. The producers repeat the kernel's control flow and addresses, and do only the
// `produce`s of the rings that they fill, and the `send`s. The consumers keep all the rest. Blocks become persistent:
// see persistent.h.
//
// The producers work in teams, so that no ring waits for room in another. A team is one thread if TMA does all its
// copies, and one warp if it also copies small tiles or edges itself. Large gathers need all four warps, which are then
// one team. The `send`s have a team of their own.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void specialise_warps(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
