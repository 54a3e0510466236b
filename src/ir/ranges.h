// Ranges and known bits of integers. Each value gets them as it is built, from those of its operands. An operation that
// has no rule here gives the whole range of its type, which is always right.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Nothing is known of a float or a u64.
KnownRange range_of_type(DType dtype);
KnownRange range_of_result(const Function& function, const Op& op, Value result);
/// Of an index that counts up from `begin` by `step` and stays below `end`.
KnownRange range_of_index(const Function& function, KnownRange begin, Value end, int64_t step);
KnownRange range_of_constant(int64_t value);

/// The largest power of two known to divide the value.
int64_t divisor(const KnownRange& range);
bool fits(const KnownRange& range, DType dtype);
/// Whether an add, subtract, multiply or negate can leave its type's range.
bool may_wrap(const Function& function, const Op& op);

}  // namespace tegula::ir
