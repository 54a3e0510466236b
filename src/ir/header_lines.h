// The lines that come before a printed function's body. They have fields, like operations. For the printer and parser.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// An `ArgumentTraits` that is a tensor. `strides` names a `StrideKind` for each axis, such as "packed unit".
struct TensorLine {
  DType dtype = f32;
  std::string strides = {};
  /// If these are left out, nothing is known.
  Shape stride_divisors = {}, size_divisors = {};
  int alignment = vector_bytes, same_as = unset;
  bool descends = false, is_huge = false;
  int64_t least_length = unset;
  TEGULA_FIELDS(dtype, strides, stride_divisors, size_divisors, alignment, same_as, descends, is_huge, least_length)
};

struct ScalarLine {
  DType dtype = f32;
  TEGULA_FIELDS(dtype)
};

}  // namespace tegula::ir
