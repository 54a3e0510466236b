#include "ir/number.h"

#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::ir {
namespace {

/// Marks, in its high half, a double NaN whose low half holds the bytes of a narrower NaN, so that loading and storing
/// that NaN changes no bit. Arithmetic goes through `rounded`, which drops the mark.
constexpr uint64_t stored_nan = 0x7ff8'0001;

Number wrapped(uint64_t value, DType dtype) {
  if (dtype == boolean) return {static_cast<int64_t>(value & 1)};
  int spare = 64 - 8 * size_of(dtype);
  if (is_signed(dtype)) return {static_cast<int64_t>(value << spare) >> spare};
  return {static_cast<int64_t>(value << spare >> spare)};
}

Number rounded(double value, DType dtype) {
  if (std::isnan(value)) return Number::of_real(NAN);
  if (dtype == f64) return Number::of_real(value);
  auto single = static_cast<float>(value);
  return Number::of_real(dtype == f32 ? single : float_from_narrow(narrow_from_float(single, dtype), dtype));
}

Number saturated(double value, DType dtype) {
  if (std::isnan(value)) return {};
  if (value <= static_cast<double>(lowest(dtype))) return {lowest(dtype)};
  if (dtype == u64) return {value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(value))};
  return {value >= static_cast<double>(highest(dtype)) ? highest(dtype) : static_cast<int64_t>(value)};
}

template <class Integer>
Number real_from(Integer value, DType dtype) {
  // Straight to float: through a double it would round twice.
  return rounded(dtype == f64 ? static_cast<double>(value) : static_cast<float>(value), dtype);
}

double lesser(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

/// Zero in place of what is subnormal as an f32.
double flushed(double value) { return std::fabs(value) < FLT_MIN ? std::copysign(0.0, value) : value; }

double evaluate_real(Code code, double a, double b) {
  switch (code) {
    case Code::negate: return -a;
    case Code::abs: return std::fabs(a);
    case Code::exp: return std::exp(a);
    case Code::exp2: return std::exp2(a);
    case Code::log: return std::log(a);
    case Code::log2: return std::log2(a);
    case Code::sqrt: return std::sqrt(a);
    case Code::rsqrt: return 1 / std::sqrt(a);
    case Code::sin: return std::sin(a);
    case Code::cos: return std::cos(a);
    case Code::tanh: return std::tanh(a);
    case Code::erf: return std::erf(a);
    case Code::log1p: return std::log1p(a);
    case Code::expm1: return std::expm1(a);
    case Code::tan: return std::tan(a);
    case Code::asin: return std::asin(a);
    case Code::acos: return std::acos(a);
    case Code::atan2: return std::atan2(a, b);
    case Code::floor: return std::floor(a);
    case Code::ceil: return std::ceil(a);
    case Code::round: return std::nearbyint(a);
    case Code::fast_exp2: return flushed(std::exp2(a));
    case Code::fast_log2: return std::log2(flushed(a));
    case Code::fast_inverse: return flushed(1 / flushed(a));
    case Code::fast_sqrt: return std::sqrt(flushed(a));
    case Code::fast_rsqrt: return 1 / std::sqrt(flushed(a));
    case Code::fast_sin: return std::sin(flushed(a));
    case Code::fast_cos: return std::cos(a);
    case Code::fast_tanh: return std::tanh(a);
    case Code::fast_reciprocal: return 1 / a;
    case Code::add: return a + b;
    case Code::subtract: return a - b;
    case Code::multiply: return a * b;
    case Code::divide:
    case Code::fast_divide: return a / b;
    case Code::remainder: return std::fmod(a, b);
    case Code::pow: return std::pow(a, b);
    case Code::min: return lesser(a, b);
    case Code::max: return -lesser(-a, -b);
    default: internal_error(cat(code, " is no operation on floats"));
  }
}

uint64_t evaluate_integer(Code code, DType dtype, int64_t a, int64_t b) {
  auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  bool sign = is_signed(dtype);
  switch (code) {
    case Code::negate: return -x;
    case Code::abs: return sign && a < 0 ? -x : x;
    case Code::bit_not: return ~x;
    case Code::popcount: return std::popcount(x << (64 - 8 * size_of(dtype)));
    case Code::add: return x + y;
    case Code::subtract: return x - y;
    case Code::multiply: return x * y;
    case Code::divide: return b == 0 ? 0 : !sign ? x / y : b == -1 ? -x : a / b;
    case Code::remainder: return b == 0 ? 0 : !sign ? x % y : b == -1 ? 0 : a % b;
    case Code::min: return (sign ? a < b : x < y) ? x : y;
    case Code::max: return (sign ? a < b : x < y) ? y : x;
    case Code::bit_and: return x & y;
    case Code::bit_or: return x | y;
    case Code::bit_xor: return x ^ y;
    case Code::shift_left: return y < 64 ? x << y : 0;
    case Code::shift_right: return sign ? a >> (y < 64 ? y : 63) : y < 64 ? x >> y : 0;
    default: internal_error(cat(code, " is no operation on integers"));
  }
}

template <class T>
Number compare(Code code, T a, T b) {
  bool holds = code == Code::less ? a < b : code == Code::less_equal ? a <= b : (a == b) == (code == Code::equal);
  return {holds ? 1 : 0};
}

}  // namespace

Number convert(Number value, DType from, DType to) {
  if (to == boolean) return {(is_float(from) ? value.real() != 0 : value.bits != 0) ? 1 : 0};
  if (is_float(from)) return is_float(to) ? rounded(value.real(), to) : saturated(value.real(), to);
  if (!is_float(to)) return wrapped(value.bits, to);
  return from == u64 ? real_from(static_cast<uint64_t>(value.bits), to) : real_from(value.bits, to);
}

Number evaluate(Code code, DType from, DType to, Number a, Number b, Number c) {
  if (code == Code::select) return a.bits != 0 ? b : c;
  if (code == Code::cast) return convert(a, from, to);
  if (code == Code::fma) {
    auto single = [](Number number) { return static_cast<float>(number.real()); };
    return Number::of_real(to == f32 ? std::fma(single(a), single(b), single(c))
                                     : std::fma(a.real(), b.real(), c.real()));
  }
  if (code == Code::bitcast) {
    uint64_t bytes = 0;
    write_number(&bytes, from, a);
    return read_number(&bytes, to);
  }
  if (is_comparison(code)) {
    if (is_float(from)) return compare(code, a.real(), b.real());
    return from == u64 ? compare<uint64_t>(code, a.bits, b.bits) : compare(code, a.bits, b.bits);
  }
  if (is_float(to)) return rounded(evaluate_real(code, a.real(), b.real()), to);
  return wrapped(evaluate_integer(code, to, a.bits, b.bits), to);
}

Number identity_of(Code code, DType dtype) {
  if (code == Code::add || code == Code::bit_or || code == Code::bit_xor) return {};
  if (code == Code::bit_and) return wrapped(~uint64_t{0}, dtype);
  if (code == Code::multiply) return convert({1}, i64, dtype);
  if (is_float(dtype)) return Number::of_real(code == Code::min ? INFINITY : -INFINITY);
  return {code == Code::max ? lowest(dtype) : dtype == u64 ? -1 : highest(dtype)};
}

Number read_number(const void* address, DType dtype) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, address, size_of(dtype));
  if (dtype == f64) return {static_cast<int64_t>(bytes)};
  if (dtype == boolean) return {bytes != 0 ? 1 : 0};
  if (!is_float(dtype)) return wrapped(bytes, dtype);
  float value = dtype == f32 ? std::bit_cast<float>(static_cast<uint32_t>(bytes))
                             : float_from_narrow(static_cast<uint16_t>(bytes), dtype);
  return std::isnan(value) ? Number{static_cast<int64_t>(stored_nan << 32 | bytes)} : Number::of_real(value);
}

void write_number(void* address, DType dtype, Number value) {
  auto bytes = static_cast<uint64_t>(value.bits);
  if (is_float(dtype) && dtype != f64 && bytes >> 32 != stored_nan) {
    auto single = static_cast<float>(value.real());
    bytes = dtype == f32 ? std::bit_cast<uint32_t>(single) : narrow_from_float(single, dtype);
  }
  std::memcpy(address, &bytes, size_of(dtype));
}

std::string to_string(Number value, DType dtype) {
  if (dtype == boolean) return value.bits != 0 ? "true" : "false";
  if (!is_float(dtype)) return dtype == u64 ? cat(static_cast<uint64_t>(value.bits)) : cat(value.bits);
  std::array<char, 32> text{};
  char* end = dtype == f64 ? std::to_chars(text.begin(), text.end(), value.real()).ptr
                           : std::to_chars(text.begin(), text.end(), static_cast<float>(value.real())).ptr;
  return {text.data(), end};
}

}  // namespace tegula::ir
