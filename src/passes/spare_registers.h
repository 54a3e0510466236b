// A kernel that reduces long rows is as fast as the number of rows in flight, and registers limit that. So what is
// cheap to work out again from 16-bit elements is not kept in f32 across a reduction, and ptxas is held to the
// registers that then remain.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// On distributed tiles.
void spare_registers(ir::Function& function, const ir::Target& target);

/// On the thread IR: after such a kernel's last wait, each vector is loaded, computed and stored before the next
/// begins.
void finish_vector_by_vector(ir::Function& function);

}  // namespace tegula::passes
