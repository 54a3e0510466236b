// Arithmetic on the numbers of blocks.
#pragma once

#include "ir/builder.h"

namespace tegula::passes {

/// `value`, now known to lie in this range.
ir::Value tightened(ir::Function& function, ir::Value value, int64_t min, int64_t max);

/// The quotient and the remainder. Every load waits for them, so the host works out a reciprocal if `extent` is the one
/// that the grid declares for `axis`.
std::pair<ir::Value, ir::Value> divide_by_extent(ir::Builder& builder, ir::Value number, ir::Value extent, int64_t axis,
                                                 bool is_declared);

}  // namespace tegula::passes
