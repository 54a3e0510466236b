// Whether views share memory. Both answers err on the side of yes, and only for strides that nobody uses.
#pragma once

#include "ir/arguments.h"

namespace tegula::runtime {

/// Views that interleave without touching, such as two halves of each row, do not overlap.
bool overlap(const ir::ArgumentValue& a, const ir::ArgumentValue& b);

/// Whether two elements of one view are the same memory.
bool overlaps_itself(const ir::ArgumentValue& view);

}  // namespace tegula::runtime
