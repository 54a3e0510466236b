// Packs a function's shared buffers so that those which are never in use together overlap.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// The arguments and buffers that an access, a `copy_in` or a dot touches. A `copy_in` names only the one that it
/// fills.
ir::Values touched_memories(const ir::Function& function, const ir::Op& op);

/// The bytes of a `shared_buffer`.
int64_t buffer_bytes(const ir::Function& function, const ir::Op& buffer);

/// The most shared memory that each block can have, if this many are to share a multiprocessor.
int64_t shared_bytes_for_each(const ir::Target& target, int blocks);

struct Packing {
  /// Each buffer with its offset.
  std::vector<std::pair<ir::Op*, int64_t>> offsets;
  int64_t bytes = 0;
};
/// A buffer is live from its declaration to its last access, or to the end of a loop that makes that access. Two
/// buffers share memory only if at least `gap` other accesses lie between their live ranges.
Packing pack_shared(const ir::Function& function, int gap);

}  // namespace tegula::passes
