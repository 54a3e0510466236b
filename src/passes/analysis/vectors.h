// Groups a thread's elements into vector accesses. The cost model and lowering both use it, so they agree.
#pragma once

#include <vector>

#include "ir/ir.h"

namespace tegula::passes {

/// Where one register's element lies. Addresses are comparable only if they have the same `base`.
struct ElementAddress {
  int64_t base, offset;
  /// A power of two that divides the whole address, in elements.
  int64_t alignment;
};

/// The indices into `addresses` for each access: adjacent elements, aligned, and as many as `max_width` allows.
std::vector<std::vector<int>> group_into_vectors(const std::vector<ElementAddress>& addresses, int max_width);

}  // namespace tegula::passes
