// The sizes by which a gradient's choices are weighed.
#pragma once

#include "ir/access.h"
#include "support/numbers.h"

namespace tegula::autodiff {

inline int64_t bytes_of(const ir::Type& type) { return product(type.shape) * size_of(type.dtype); }

/// What the region's loads and stores move, if each runs once.
inline int64_t bytes_moved(const ir::Function& function, const ir::Region& region) {
  int64_t bytes = 0;
  walk(region, [&](const ir::Op& op) {
    if (op.code == ir::Code::load_view || op.code == ir::Code::store_view)
      bytes += bytes_of(function.type(accessed_memory(op)));
  });
  return bytes;
}

}  // namespace tegula::autodiff
