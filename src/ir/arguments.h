// The arguments of one call, as the back ends see them.
#pragma once

#include <span>

#include "ir/ir.h"

namespace tegula::ir {

struct ArgumentValue {
  /// Of a scalar, or of a constant integer.
  Number number;

  char* data = nullptr;
  int element_bytes = 1, rank = 0;
  /// A stride along which no step is ever taken is replaced by one that suits the compiler.
  std::array<int64_t, max_rank> sizes{}, strides{};
  /// The offsets of the lowest element and of one past the highest. They are equal if there are no elements.
  int64_t begin = 0, end = 0;
  /// For the simulator: a flag for each byte, indexed like `data`, that says it was written. Null if all count as such.
  uint8_t* initialised = nullptr;
};
using Arguments = std::span<const ArgumentValue>;

/// The value of a `size`, `stride` or `scalar`, or the address that a `memory` stands for.
inline Number parameter_value(Code code, const Shape& attributes, Arguments arguments) {
  const ArgumentValue& argument = arguments[attributes[0]];
  if (code == Code::memory) return {reinterpret_cast<int64_t>(argument.data)};
  if (code == Code::scalar) return argument.number;
  return {(code == Code::size ? argument.sizes : argument.strides)[attributes[1]]};
}

}  // namespace tegula::ir
