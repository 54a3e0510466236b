#pragma once

#include "ir/ir.h"

namespace tegula::detail {

/// An operand as the author gave it: a recorded value, or a number of the host language, whose type is still open.
struct Term {
  SourceLine where;
  DType dtype;
  Shape shape;
  /// Null for a number, which is in `literal`.
  ir::Value value;
  ir::Number literal;
};

}  // namespace tegula::detail
