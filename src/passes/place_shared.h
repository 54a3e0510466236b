// Gives each shared buffer an offset. Buffers that are never in use together share memory.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

void place_shared(ir::Function& function, const ir::Target& target);

int64_t least_shared_bytes(const ir::Function& function);

/// The bytes of a `shared_buffer`.
int64_t buffer_bytes(const ir::Function& function, const ir::Op& buffer);

}  // namespace tegula::passes
