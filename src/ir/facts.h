// Ranges and divisibility of integers. Each value gets its facts as it is built, from those of its operands.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Nothing is known of a float or a u64.
Facts facts_of_type(DType dtype);
Facts facts_of_result(const Function& function, const Op& op, size_t result);
/// Of an index that counts up from `begin` by `step` and stays below `end`.
Facts facts_of_index(const Function& function, Facts begin, Value end, int64_t step);
Facts facts_of_constant(int64_t value);

/// The largest power of two known to divide the value.
int64_t divisor(const Facts& facts);
bool fits(const Facts& facts, DType dtype);
/// Whether an add, subtract, multiply or negate can leave its type's range.
bool may_wrap(const Function& function, const Op& op);

}  // namespace tegula::ir
