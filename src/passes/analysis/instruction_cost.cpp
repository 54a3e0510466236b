#include "passes/analysis/instruction_cost.h"

#include <cmath>

#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr Cost special_instruction{.issue = 0.25, .special = 2};

/// A routine of CUDA's maths library, by the instructions on its usual path.
Cost routine(int plain, int special) { return plain_instruction * plain + special_instruction * special; }

Cost float_cost(Code code) {
  switch (code) {
    case Code::negate:
    case Code::abs: return {};
    // Most of these fuse in pairs.
    case Code::add:
    case Code::subtract:
    case Code::multiply: return plain_instruction * 0.7;
    case Code::fma: return plain_instruction;
    case Code::exp: return routine(8, 1);
    case Code::exp2:
    case Code::rsqrt:
    case Code::fast_reciprocal: return routine(3, 1);
    case Code::fast_divide: return routine(5, 1);
    case Code::divide:
    case Code::sqrt: return routine(10, 1);
    case Code::expm1:
    case Code::tanh: return routine(14, 2);
    case Code::log:
    case Code::log2:
    case Code::log1p:
    case Code::erf: return routine(24, 0);
    case Code::sin:
    case Code::cos:
    case Code::tan:
    case Code::asin:
    case Code::acos:
    case Code::atan2: return routine(24, 2);
    case Code::pow:
    case Code::remainder: return routine(60, 2);
    case Code::floor:
    case Code::ceil:
    case Code::round: return special_instruction;
    // Comparisons, selects, minima and maxima run at half the rate.
    default: return is_approximate(code) ? special_instruction : plain_instruction * 1.5;
  }
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  return *this = {issue + other.issue, special + other.special, load_store + other.load_store, memory + other.memory,
                  tensor_cores + other.tensor_cores};
}

Cost Cost::operator*(double times) const {
  return {issue * times, special * times, load_store * times, memory * times, tensor_cores * times};
}

double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

double Cost::cycles() const {
  return overlapped(overlapped(overlapped(issue, special), overlapped(load_store, memory)), tensor_cores);
}

Cost arithmetic_cost(Code code, DType dtype) {
  if (code == Code::bitcast) return {};
  // Logic on bools mostly folds into the comparisons that make them.
  if (dtype == boolean) return plain_instruction * 0.3;
  bool divides = code == Code::divide || code == Code::remainder;
  Cost cost = is_float(dtype) ? float_cost(code) : divides ? routine(16, 3) : plain_instruction;
  return cost * (dtype == f64 ? 2 : 1);
}

Cost arithmetic_cost(const Function& function, const Op& elementwise) {
  DType from = function.dtype(elementwise.operands.back()), to = function.dtype(elementwise.result());
  if (elementwise.code == Code::cast)
    return from != boolean && is_float(from) != is_float(to) ? special_instruction : plain_instruction * 0.7;
  // A division by a constant integer is a multiplication and a shift.
  if (!is_float(from) && function.constant(elementwise.operands.back())) return plain_instruction;
  return arithmetic_cost(elementwise.code, from);
}

Cost fast_arithmetic_cost(const Function& function, const Op& elementwise) {
  switch (function.dtype(elementwise.result()) == f32 ? elementwise.code : Code::cast) {
    case Code::exp2:
    case Code::log2:
    case Code::sqrt:
    case Code::rsqrt:
    case Code::tanh: return special_instruction;
    case Code::exp:
    case Code::log:
    case Code::sin:
    case Code::cos:
    case Code::divide: return routine(1, 1);
    default: return arithmetic_cost(function, elementwise);
  }
}

}  // namespace tegula::passes
