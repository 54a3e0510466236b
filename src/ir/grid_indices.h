// Arithmetic on the numbers of blocks.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

/// Records that `value` lies in this range, and returns it. Everyone who shares the value sees that, so it must hold
/// wherever the kernel runs, and not only at this use.
Value tightened(Function& function, Value value, int64_t min, int64_t max);

/// The quotient and the remainder of `number` by `extent`. Every load's address depends on them, so where `extent` is
/// the grid's own for `axis` (`is_declared`), the division becomes a multiplication by a reciprocal from the host.
std::pair<Value, Value> divide_by_extent(Builder& builder, Value number, Value extent, int axis, bool is_declared);

}  // namespace tegula::ir
