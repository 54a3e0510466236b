// One element's value, and what each elementwise operation means. The constant folder, the launch plan and the
// reference interpreter share this; the simulator has arithmetic of its own, on purpose.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "ir/codes.h"
#include "tegula/types.h"

namespace tegula::ir {

/// An integer extended to 64 bits, or a float widened to a double. Whoever holds it knows the type.
struct Number {
  int64_t bits = 0;
  static Number of_real(double value) { return {std::bit_cast<int64_t>(value)}; }
  double real() const { return std::bit_cast<double>(bits); }
  bool operator==(const Number&) const = default;
};

/// Floats saturate into integers, with NaN as 0; integers wrap; the 16-bit floats are reached through f32.
Number convert(Number value, DType from, DType to);

/// `from` is the type of the last operand and `to` that of the result. Integers wrap, x / 0 and x % 0 are 0, a shift
/// by the width or more shifts everything out, and min and max propagate NaN.
Number evaluate(Code code, DType from, DType to, Number a, Number b = {}, Number c = {});

/// The value that leaves a reduction with this combining code unchanged.
Number identity_of(Code code, DType dtype);

Number read_number(const void* address, DType dtype);
void write_number(void* address, DType dtype, Number value);
std::string to_string(Number value, DType dtype);

}  // namespace tegula::ir
