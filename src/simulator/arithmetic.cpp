#include "simulator/arithmetic.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "simulator/special_functions.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

using ir::Code;

template <class T>
T from_bits(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
uint64_t to_bits(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

/// Calls `visit` with a value of the C++ type that matches `dtype`.
template <class Visit>
uint64_t with_type(DType dtype, Visit visit) {
  switch (dtype) {
    case i8: return visit(int8_t{});
    case i16: return visit(int16_t{});
    case i32: return visit(int32_t{});
    case i64: return visit(int64_t{});
    case boolean:
    case u8: return visit(uint8_t{});
    case u16: return visit(uint16_t{});
    case u32: return visit(uint32_t{});
    case u64: return visit(uint64_t{});
    case f32: return visit(float{});
    case f64: return visit(double{});
    default: internal_error("16-bit floats compute only in pairs");
  }
}

template <class T>
T real_result(Code code, T a, T b) {
  switch (code) {
    case Code::add: return a + b;
    case Code::subtract: return a - b;
    case Code::multiply: return a * b;
    case Code::divide:
    case Code::fast_divide: return a / b;
    case Code::fast_reciprocal: return 1 / a;
    case Code::remainder: return std::fmod(a, b);
    case Code::min:
      return std::isunordered(a, b) ? a + b : a != b ? std::fmin(a, b) : from_bits<T>(to_bits(a) | to_bits(b));
    case Code::max:
      return std::isunordered(a, b) ? a + b : a != b ? std::fmax(a, b) : from_bits<T>(to_bits(a) & to_bits(b));
    case Code::negate: return -a;
    case Code::abs: return std::abs(a);
    case Code::exp2: return std::exp2(a);
    case Code::exp: return std::exp(a);
    case Code::log2: return std::log2(a);
    case Code::log: return std::log(a);
    case Code::pow: return std::pow(a, b);
    case Code::rsqrt: return 1 / std::sqrt(a);
    case Code::sqrt: return std::sqrt(a);
    case Code::cos: return std::cos(a);
    case Code::sin: return std::sin(a);
    case Code::erf: return std::erf(a);
    case Code::tanh: return std::tanh(a);
    case Code::tan: return std::tan(a);
    case Code::acos: return std::acos(a);
    case Code::asin: return std::asin(a);
    case Code::atan2: return std::atan2(a, b);
    case Code::expm1: return std::expm1(a);
    case Code::log1p: return std::log1p(a);
    case Code::round: return std::rint(a);
    case Code::ceil: return std::ceil(a);
    case Code::floor: return std::floor(a);
    default: return special_function(code, static_cast<float>(a));
  }
}

template <class T>
T integer_result(Code code, T a, T b) {
  T result = 0;
  bool shifts_out = to_bits(b) >= 8 * sizeof(T), is_negative = std::cmp_less(+a, 0);
  bool overflows = std::is_signed_v<T> && a == std::numeric_limits<T>::min() && b == static_cast<T>(-1);
  switch (code) {
    case Code::add: __builtin_add_overflow(a, b, &result); return result;
    case Code::subtract: __builtin_sub_overflow(a, b, &result); return result;
    case Code::multiply: __builtin_mul_overflow(a, b, &result); return result;
    case Code::negate: return integer_result<T>(Code::subtract, 0, a);
    case Code::abs: return is_negative ? integer_result<T>(Code::subtract, 0, a) : a;
    case Code::divide: return b == 0 ? 0 : overflows ? a : a / b;
    case Code::remainder: return b == 0 || overflows ? 0 : a % b;
    case Code::min: return std::min(a, b);
    case Code::max: return std::max(a, b);
    case Code::bit_not: return ~a;
    case Code::popcount: return static_cast<T>(std::popcount(to_bits(a)));
    case Code::bit_and: return a & b;
    case Code::bit_or: return a | b;
    case Code::bit_xor: return a ^ b;
    case Code::shift_left: return shifts_out ? 0 : from_bits<T>(to_bits(a) << b);
    case Code::shift_right: return !shifts_out ? a >> b : is_negative ? ~result : result;
    default: internal_error(cat("no instruction does ", code, " on integers"));
  }
}

template <class T>
uint64_t result_bits(Code code, T a, T b) {
  switch (code) {
    case Code::less: return to_bits(a < b);
    case Code::less_equal: return to_bits(a <= b);
    case Code::equal: return to_bits(a == b);
    case Code::not_equal: return to_bits(a != b);
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return to_bits(real_result(code, a, b));
  } else {
    return to_bits(integer_result(code, a, b));
  }
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
  }
  return static_cast<To>(value);
}

uint64_t cast_bits(DType from, DType to, uint64_t bits) {
  if (is_narrow_float(from)) return to_bits(float_from_narrow(bits, from));
  if (is_narrow_float(to)) return narrow_from_float(from_bits<float>(bits), to);
  return with_type(from, [&](auto source) {
    source = from_bits<decltype(source)>(bits);
    if (to == boolean) return to_bits(source != 0);
    return with_type(to, [&](auto result) { return to_bits(converted<decltype(result)>(source)); });
  });
}

uint64_t paired_bits(Code code, DType dtype, uint64_t a, uint64_t b) {
  auto half = [&](int shift) -> uint64_t {
    return narrow_from_float(
        real_result(code, float_from_narrow(a >> shift, dtype), float_from_narrow(b >> shift, dtype)), dtype);
  };
  return half(0) | half(16) << 16;
}

uint64_t compute_lane(Code code, DType from, DType to, uint64_t a, uint64_t b) {
  if (code == Code::bitcast) return a;
  if (code == Code::cast) return cast_bits(from, to, a);
  if (code == Code::bit_not && from == boolean) return a ^ 1;
  return with_type(
      from, [&](auto type) { return result_bits(code, from_bits<decltype(type)>(a), from_bits<decltype(type)>(b)); });
}

}  // namespace

Lanes compute(Code code, DType from, DType to, bool paired, const Lanes& a, const Lanes& b) {
  if (paired && code == Code::bitcast) return a;
  Lanes result{};
  for (int lane = 0; lane < warp_size; ++lane) {
    if (paired && code == Code::cast) {
      // Only pairs of 8-bit floats are cast, and only to f16.
      auto widened = [&](int shift) { return cast_bits(f32, to, cast_bits(from, f32, a[lane] >> shift & 0xff)); };
      result[lane] = widened(0) | widened(8) << 16;
      continue;
    }
    result[lane] = paired ? paired_bits(code, from, a[lane], b[lane]) : compute_lane(code, from, to, a[lane], b[lane]);
  }
  return result;
}

Lanes multiply_add(DType dtype, const Lanes& a, const Lanes& b, const Lanes& c) {
  Lanes result{};
  for (int lane = 0; lane < warp_size; ++lane) {
    auto fused = [&]<class T>(T /*type*/) {
      return to_bits(std::fma(from_bits<T>(a[lane]), from_bits<T>(b[lane]), from_bits<T>(c[lane])));
    };
    result[lane] = dtype == f32 ? fused(float{}) : fused(double{});
  }
  return result;
}

Lanes round_pair(DType dtype, const Lanes& low, const Lanes& high) {
  Lanes result{};
  for (int lane = 0; lane < warp_size; ++lane) {
    result[lane] = cast_bits(f32, dtype, low[lane]) | cast_bits(f32, dtype, high[lane]) << 16;
  }
  return result;
}

uint64_t mask_of_pair(Code comparison, DType dtype, uint64_t a, uint64_t b) {
  auto half = [&](int shift) {
    return result_bits(comparison, float_from_narrow(a >> shift, dtype), float_from_narrow(b >> shift, dtype)) * 0xffff;
  };
  return half(0) | half(16) << 16;
}

uint64_t updated(ir::Atomic kind, DType dtype, uint64_t old, uint64_t value, uint64_t expected) {
  switch (kind) {
    case ir::Atomic::add:
      return is_half(dtype) ? paired_bits(Code::add, dtype, old, value)
                            : compute_lane(Code::add, dtype, dtype, old, value);
    case ir::Atomic::min: return compute_lane(Code::min, dtype, dtype, old, value);
    case ir::Atomic::max: return compute_lane(Code::max, dtype, dtype, old, value);
    case ir::Atomic::bit_and: return old & value;
    case ir::Atomic::bit_or: return old | value;
    case ir::Atomic::bit_xor: return old ^ value;
    case ir::Atomic::load: return old;
    case ir::Atomic::store:
    case ir::Atomic::exchange: return value;
    case ir::Atomic::compare_exchange: return old == expected ? value : old;
  }
  internal_error("no such atomic operation");
}

int64_t signed_value(uint64_t bits, DType dtype) {
  return dtype == i32 ? from_bits<int32_t>(bits) : from_bits<int64_t>(bits);
}

}  // namespace tegula::simulator
