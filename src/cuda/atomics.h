#pragma once

#include "cuda/spelling.h"

namespace tegula::cuda {

struct AtomicForm {
  ir::Atomic kind;
  ir::Type type;
  bool returns, is_global;
};

/// The name of a helper `(pointer, value)`, or `(pointer, value, expected)`, that gives the old value if it
/// `returns`. If it does not, it also takes a predicate.
std::string atomic_helper(Helpers& helpers, const AtomicForm& form);

}  // namespace tegula::cuda
