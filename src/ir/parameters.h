#pragma once

#include <vector>

#include "ir/ir.h"

namespace tegula::ir {

/// The operations that stand for what a launch must pass, by argument.
std::vector<const Op*> parameters_of(const Function& function);

/// Whether the host can work it out before the launch.
bool is_known_on_host(const Function& function, Value value);

/// The memories of the arguments that the function, whose edges are resolved, never writes.
std::set<Value> find_inputs(const Function& function);

/// Whether the function, whose edges are resolved, stores into this argument.
bool writes_argument(const Function& function, int64_t argument);

/// The most elements that one access to this memory can take, given how its start is aligned.
int max_vector_width(const Function& function, Value memory);

}  // namespace tegula::ir
