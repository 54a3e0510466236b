#pragma once

#include <vector>

#include "ir/ir.h"

namespace tegula::ir {

/// Any operation whose value a launch passes, decoded once so that each launch can read it quickly.
struct Parameter {
  explicit Parameter(const Op& op);

  Code code;
  Value value;
  /// Each is `unset` where the operation has none.
  int argument = unset, axis = unset;
  /// Whether it is the end of an `extent`, or the shift of a `grid_reciprocal`.
  bool is_second = false;
};

/// In the order in which the kernel takes them.
std::vector<Parameter> parameters_of(const Function& function);

/// Whether the host can work it out before the launch.
bool is_known_on_host(const Function& function, Value value);

/// The memories of the arguments that the function, whose edges are resolved, never writes.
std::set<Value> find_inputs(const Function& function);

/// Whether the function, whose edges are resolved, stores into this argument.
bool writes_argument(const Function& function, int64_t argument);

/// Whether it loads from this argument, or updates it atomically.
bool reads_argument(const Function& function, int64_t argument);

/// The most elements that one access to this memory can take, given how its start is aligned.
int max_vector_width(const Function& function, Value memory);

}  // namespace tegula::ir
