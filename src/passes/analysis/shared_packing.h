// Packs a function's shared buffers so that those which are never in use together overlap.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// The bytes of a `shared_buffer`.
int64_t buffer_bytes(const ir::Function& function, const ir::Op& buffer);

struct Packing {
  /// Each buffer with its offset, the largest first.
  std::vector<std::pair<ir::Op*, int64_t>> offsets;
  int64_t bytes = 0;
};
/// A buffer is live from its declaration to its last access. Two buffers share memory only if at least `gap` other
/// accesses lie between their live ranges.
Packing pack_shared(const ir::Function& function, int gap);

}  // namespace tegula::passes
