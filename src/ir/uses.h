#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Whether an operation in `region`, at any depth, takes `value` or yields it.
bool is_used_in(const Region& region, Value value);

/// For each value.
std::vector<int> count_uses(const Function& function);

}  // namespace tegula::ir
