#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Whether an operation in `region`, at any depth, takes `value` or yields it.
bool is_used_in(const Region& region, Value value);

/// The same for one operation and those inside it.
bool is_used_by(const Op& user, Value value);

/// `values`, and all that they are computed from by elementwise operations and movements.
std::set<Value> with_ingredients(const Function& function, Values values);

/// The region's arguments, and all the results and arguments inside it, at any depth.
std::set<Value> values_defined_in(const Region& region);

/// How often each value is taken or yielded, by its number.
std::vector<int> count_uses(const Function& function);

}  // namespace tegula::ir
