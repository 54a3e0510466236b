#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Whether an operation in `region`, at any depth, takes `value` or yields it.
bool is_used_in(const Region& region, Value value);

/// The same for one operation and those inside it.
bool is_used_by(const Op& user, Value value);

/// How often each value is taken or yielded, by its number.
std::vector<int> count_uses(const Function& function);

}  // namespace tegula::ir
