// Removes what the author has said about gradients, which matters only to a derived kernel.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void drop_stand_ins(ir::Function& function);

}  // namespace tegula::passes
