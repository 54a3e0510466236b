// The builder's simplification rules. Each function returns a simpler value that means the same, or null.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

/// Integer expressions are kept as `base + constant`, with the constant outermost. Neighbouring elements then share
/// a base, which is how lowering finds vectors, and share a mask where an edge cannot fall between them.
Value fold_elementwise(Builder& builder, Code code, DType dtype, const Values& operands);

/// Movements, reductions and packs.
Value fold_structure(Builder& builder, Code code, const Type& type, const Values& operands, const Shape& attributes);

}  // namespace tegula::ir
