// For kernels with a register cap. After the last barrier or wait, each value is computed only when a store needs it,
// so that one vector is loaded, computed and stored before the next begins. All vectors at once would not fit under the
// cap.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

void sink_to_stores(ir::Function& function);

}  // namespace tegula::passes
