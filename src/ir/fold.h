// The builder's simplification rules. Each function returns a simpler value that means the same, or null.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

/// Integer expressions are kept as `base + constant`, with the constant outermost. Neighbouring elements then share
/// a base, which is how lowering finds vectors, and share a mask where an edge cannot fall between them.
Value fold_elementwise(Builder& builder, const OpData& op, DType dtype);

/// Movements, reductions and packs.
Value fold_structure(Builder& builder, const OpData& op, const Type& type);

}  // namespace tegula::ir
