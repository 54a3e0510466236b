#include "tegula/elementwise.h"

#include <cmath>

#include "language/fast_math.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "language/traps.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::Term;
using detail::Trace;
using ir::Code;
using ir::Value;

/// The types that an operation works on.
enum class Domain : uint8_t {
  /// Any; the result is one of the operands, or a comparison of them.
  any,
  /// Bool counts as i32.
  numbers,
  /// Integers count as f32.
  reals,
  integers,
  integers_and_bool,
};

enum class Precision : uint8_t { as_the_grid_says, fast, full };

DType result_type(const Trace& trace, Code code, Domain domain, const std::vector<Term>& terms) {
  DType dtype = common_type(trace, terms);
  if (is_float(dtype) && (domain == Domain::integers || domain == Domain::integers_and_bool)) {
    fail_at(trace.where(), code, " takes integers, not ", dtype, "; use to() or bitcast()");
  }
  if (domain == Domain::reals && !is_float(dtype)) return f32;
  return dtype == boolean && (domain == Domain::numbers || domain == Domain::integers) ? i32 : dtype;
}

Value spread(Trace& trace, Value value, const Shape& shape) {
  return trace.function.shape(value).empty() ? value : broadcast(trace, value, shape);
}

/// The 16-bit floats compute in f32, with scalars at full precision, and round once. Lowering packs what it can.
Tile elementwise(Code code, Domain domain, const std::vector<Operand>& operands,
                 Precision precision = Precision::as_the_grid_says) {
  Trace& trace = Trace::at(operands[0]);
  std::vector<Term> terms = trace.terms(operands);
  if (ir::is_comparison(code)) check_comparison(trace, code, terms);
  DType dtype = result_type(trace, code, domain, terms), working = is_narrow_float(dtype) ? f32 : dtype;
  Shape shape = common_shape(trace, terms);
  ir::Values values;
  for (const Term& term : terms) {
    Value value = converted(trace, term, domain == Domain::any ? dtype : working);
    values.push_back(spread(trace, converted(trace, value, working), shape));
  }
  bool is_fast = precision == Precision::as_the_grid_says ? wants_fast_math(trace) : precision == Precision::fast;
  Value result = is_fast ? apply_fast(trace, code, values) : trace.apply(code, values);
  if (ir::is_comparison(code)) return trace.wrap(result);
  result = converted(trace, result, dtype);
  if (narrows_a_scalar(code, terms, dtype)) trace.narrowed_products.push_back(result);
  return trace.wrap(result);
}

/// The logical operators take a Tile and not an Operand, which would be ambiguous with C++'s built-in ones. So they
/// have no line of their own, and use the last one seen.
Operand truth_of(const Tile& x) {
  SourceLine where = Trace::current() != nullptr ? Trace::current()->where() : SourceLine();
  return {x.to(boolean, where), where};
}

Tile whole_number(Code code, const Operand& x) {
  Trace& trace = Trace::at(x);
  return is_float(trace.term(x).dtype) ? elementwise(code, Domain::reals, {x})
                                       : trace.wrap(tile_value(trace, trace.term(x)));
}

/// Whether the remainder `rest` of a division by `b` is not 0, and its sign differs from b's (with `signs_differ`) or
/// equals it (without).
Tile is_inexact(const Tile& rest, const Operand& b, bool signs_differ) {
  return rest != 0 && ((rest < 0) != (b < 0)) == signs_differ;
}

/// For a function of several steps that must round once: `steps` gets 8- and 16-bit floats as f32.
Tile rounded_once(Domain domain, const std::vector<Operand>& operands,
                  const std::function<Tile(const std::vector<Tile>&)>& steps) {
  Trace::OnOneLine trace(operands[0]);
  std::vector<Term> terms = trace->terms(operands);
  DType dtype = result_type(*trace, Code::add, domain, terms);
  std::vector<Tile> widened;
  widened.reserve(terms.size());
  for (const Term& term : terms)
    widened.push_back(trace->wrap(converted(*trace, term, is_narrow_float(dtype) ? f32 : dtype)));
  return steps(widened).to(dtype);
}

Tile floored_remainder(const Tile& a, const Tile& b) {
  Tile rest = a % b;
  return where(is_inexact(rest, b, true), rest + b, rest);
}

Tile floored_quotient(const Tile& a, const Tile& b) {
  Tile quotient = elementwise(Code::divide, Domain::numbers, {a, b}, Precision::full);
  if (!is_float(quotient.dtype())) return quotient - is_inexact(a % b, b, true);
  // The division may have rounded up to a whole number, as in 1 / 0.1. The remainder, which is exact, is then nearly b.
  Tile whole = floor(quotient);
  return where(whole == quotient && abs(floored_remainder(a, b)) > abs(b) * 0.5, whole - 1, whole);
}

Tile raised_quotient(const Tile& a, const Tile& b) {
  if (is_float(a.dtype())) return -floored_quotient(-a, b);
  return a / b + is_inexact(a % b, b, false);
}

/// Of two u64, from the products of their halves.
Tile high_product(const Tile& a, const Tile& b) {
  constexpr uint32_t low_half = UINT32_MAX;
  Tile a_low = a & low_half, a_high = a >> 32, b_low = b & low_half, b_high = b >> 32;
  Tile first = a_high * b_low + (a_low * b_low >> 32), second = a_low * b_high + (first & low_half);
  return a_high * b_high + (first >> 32) + (second >> 32);
}

Tile& update(Tile& a, Tile (*operation)(const Operand&, const Operand&), const Operand& b) {
  Trace::OnOneLine trace(b);
  return a = operation(a, b);
}

}  // namespace

Tile operator+(const Operand& a, const Operand& b) { return elementwise(Code::add, Domain::numbers, {a, b}); }
Tile operator-(const Operand& a, const Operand& b) { return elementwise(Code::subtract, Domain::numbers, {a, b}); }
Tile operator*(const Operand& a, const Operand& b) { return elementwise(Code::multiply, Domain::numbers, {a, b}); }
Tile operator/(const Operand& a, const Operand& b) { return elementwise(Code::divide, Domain::numbers, {a, b}); }
Tile operator%(const Operand& a, const Operand& b) { return elementwise(Code::remainder, Domain::numbers, {a, b}); }
Tile operator-(const Operand& a) { return elementwise(Code::negate, Domain::numbers, {a}); }

Tile operator&(const Operand& a, const Operand& b) {
  return elementwise(Code::bit_and, Domain::integers_and_bool, {a, b});
}
Tile operator|(const Operand& a, const Operand& b) {
  return elementwise(Code::bit_or, Domain::integers_and_bool, {a, b});
}
Tile operator^(const Operand& a, const Operand& b) {
  return elementwise(Code::bit_xor, Domain::integers_and_bool, {a, b});
}
Tile operator<<(const Operand& a, const Operand& b) { return elementwise(Code::shift_left, Domain::integers, {a, b}); }
Tile operator>>(const Operand& a, const Operand& b) { return elementwise(Code::shift_right, Domain::integers, {a, b}); }
Tile operator~(const Operand& a) { return elementwise(Code::bit_not, Domain::integers_and_bool, {a}); }

Tile operator<(const Operand& a, const Operand& b) { return elementwise(Code::less, Domain::any, {a, b}); }
Tile operator<=(const Operand& a, const Operand& b) { return elementwise(Code::less_equal, Domain::any, {a, b}); }
Tile operator>(const Operand& a, const Operand& b) { return b < a; }
Tile operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tile operator==(const Operand& a, const Operand& b) { return elementwise(Code::equal, Domain::any, {a, b}); }
Tile operator!=(const Operand& a, const Operand& b) { return elementwise(Code::not_equal, Domain::any, {a, b}); }
Tile operator&&(const Tile& a, const Tile& b) { return truth_of(a) & truth_of(b); }
Tile operator&&(const Tile& a, bool b) { return truth_of(a) & b; }
Tile operator&&(bool a, const Tile& b) { return b && a; }
Tile operator||(const Tile& a, const Tile& b) { return truth_of(a) | truth_of(b); }
Tile operator||(const Tile& a, bool b) { return truth_of(a) | b; }
Tile operator||(bool a, const Tile& b) { return b || a; }
Tile operator!(const Tile& a) { return ~truth_of(a); }

Tile& operator+=(Tile& a, const Operand& b) { return update(a, operator+, b); }
Tile& operator-=(Tile& a, const Operand& b) { return update(a, operator-, b); }
Tile& operator*=(Tile& a, const Operand& b) { return update(a, operator*, b); }
Tile& operator/=(Tile& a, const Operand& b) { return update(a, operator/, b); }
Tile& operator%=(Tile& a, const Operand& b) { return update(a, operator%, b); }
Tile& operator&=(Tile& a, const Operand& b) { return update(a, operator&, b); }
Tile& operator|=(Tile& a, const Operand& b) { return update(a, operator|, b); }
Tile& operator^=(Tile& a, const Operand& b) { return update(a, operator^, b); }
Tile& operator<<=(Tile& a, const Operand& b) { return update(a, operator<<, b); }
Tile& operator>>=(Tile& a, const Operand& b) { return update(a, operator>>, b); }

Tile floor_div(const Operand& a, const Operand& b) {
  return rounded_once(Domain::numbers, {a, b}, [](const auto& x) { return floored_quotient(x[0], x[1]); });
}

Tile ceil_div(const Operand& a, const Operand& b) {
  return rounded_once(Domain::numbers, {a, b}, [](const auto& x) { return raised_quotient(x[0], x[1]); });
}

Tile floor_mod(const Operand& a, const Operand& b) {
  return rounded_once(Domain::numbers, {a, b}, [](const auto& x) { return floored_remainder(x[0], x[1]); });
}

Tile minimum(const Operand& a, const Operand& b) { return elementwise(Code::min, Domain::any, {a, b}); }
Tile maximum(const Operand& a, const Operand& b) { return elementwise(Code::max, Domain::any, {a, b}); }

Tile clamp(const Operand& x, const Operand& low, const Operand& high) {
  Trace::OnOneLine trace(x);
  return minimum(maximum(x, low), high);
}

Tile where(const Operand& condition, const Operand& then, const Operand& otherwise) {
  Trace& trace = Trace::at(condition);
  Term test = trace.term(condition), a = trace.term(then), b = trace.term(otherwise);
  if (test.dtype != boolean) fail_at(trace.where(), "where's condition must be bool, not ", test.dtype, "; compare it");
  DType dtype = common_type(trace, {a, b});
  Shape shape = common_shape(trace, {test, a, b});
  return trace.wrap(trace.apply(Code::select, {spread(trace, converted(trace, test, boolean), shape),
                                               spread(trace, converted(trace, a, dtype), shape),
                                               spread(trace, converted(trace, b, dtype), shape)}));
}

Tile lerp(const Operand& a, const Operand& b, const Operand& t) {
  return rounded_once(Domain::reals, {a, b, t}, [](const auto& x) { return (1 - x[2]) * x[0] + x[2] * x[1]; });
}

Tile abs(const Operand& x) { return elementwise(Code::abs, Domain::numbers, {x}); }
Tile floor(const Operand& x) { return whole_number(Code::floor, x); }
Tile ceil(const Operand& x) { return whole_number(Code::ceil, x); }
Tile round(const Operand& x) { return whole_number(Code::round, x); }
Tile isnan(const Operand& x) { return elementwise(Code::not_equal, Domain::any, {x, x}); }

Tile isfinite(const Operand& x) {
  Trace::OnOneLine trace(x);
  return is_float(trace->term(x).dtype) ? abs(x).to(trace->term(x).dtype == f64 ? f64 : f32) < INFINITY : !isnan(x);
}

Tile sign(const Operand& x) {
  return rounded_once(Domain::numbers, {x}, [](const auto& v) {
    return where(v[0] > 0, 1, is_unsigned(v[0].dtype()) ? v[0] : where(v[0] < 0, -1, v[0]));
  });
}

Tile popcount(const Operand& x) { return elementwise(Code::popcount, Domain::integers, {x}); }

Tile multiply_high(const Operand& a, const Operand& b) {
  Trace& trace = Trace::at(a);
  if (is_float(trace.term(a).dtype) || is_float(trace.term(b).dtype))
    fail_at(trace.where(), "multiply_high takes integers; use to() or bitcast()");
  return rounded_once(Domain::numbers, {a, b}, [](const auto& x) {
    DType dtype = x[0].dtype(), wide = is_signed(dtype) ? i64 : u64;
    if (size_of(dtype) < 8) return x[0].to(wide) * x[1].to(wide) >> 8 * size_of(dtype);
    Tile high = high_product(x[0].to(u64), x[1].to(u64)).to(dtype);
    // As a u64, a negative number is 2^64 too large.
    return is_signed(dtype) ? high - where(x[0] < 0, x[1], 0) - where(x[1] < 0, x[0], 0) : high;
  });
}

Tile exp(const Operand& x) { return elementwise(Code::exp, Domain::reals, {x}); }
Tile exp2(const Operand& x) { return elementwise(Code::exp2, Domain::reals, {x}); }
Tile log(const Operand& x) { return elementwise(Code::log, Domain::reals, {x}); }
Tile log2(const Operand& x) { return elementwise(Code::log2, Domain::reals, {x}); }
Tile sqrt(const Operand& x) { return elementwise(Code::sqrt, Domain::reals, {x}); }
Tile rsqrt(const Operand& x) { return elementwise(Code::rsqrt, Domain::reals, {x}); }
Tile sin(const Operand& x) { return elementwise(Code::sin, Domain::reals, {x}); }
Tile cos(const Operand& x) { return elementwise(Code::cos, Domain::reals, {x}); }
Tile tanh(const Operand& x) { return elementwise(Code::tanh, Domain::reals, {x}); }
Tile erf(const Operand& x) { return elementwise(Code::erf, Domain::reals, {x}); }
Tile pow(const Operand& x, const Operand& exponent) { return elementwise(Code::pow, Domain::reals, {x, exponent}); }
Tile log1p(const Operand& x) { return elementwise(Code::log1p, Domain::reals, {x}); }
Tile expm1(const Operand& x) { return elementwise(Code::expm1, Domain::reals, {x}); }
Tile tan(const Operand& x) { return elementwise(Code::tan, Domain::reals, {x}); }
Tile asin(const Operand& x) { return elementwise(Code::asin, Domain::reals, {x}); }
Tile acos(const Operand& x) { return elementwise(Code::acos, Domain::reals, {x}); }
Tile atan2(const Operand& y, const Operand& x) { return elementwise(Code::atan2, Domain::reals, {y, x}); }
Tile fma(const Operand& a, const Operand& b, const Operand& c) {
  return elementwise(Code::fma, Domain::reals, {a, b, c});
}

Tile sigmoid(const Operand& x) {
  return rounded_once(Domain::reals, {x}, [](const auto& v) { return 1 / (1 + exp(-v[0])); });
}

Tile fast::exp(const Operand& x) { return elementwise(Code::exp, Domain::reals, {x}, Precision::fast); }
Tile fast::exp2(const Operand& x) { return elementwise(Code::exp2, Domain::reals, {x}, Precision::fast); }
Tile fast::log(const Operand& x) { return elementwise(Code::log, Domain::reals, {x}, Precision::fast); }
Tile fast::log2(const Operand& x) { return elementwise(Code::log2, Domain::reals, {x}, Precision::fast); }
Tile fast::sqrt(const Operand& x) { return elementwise(Code::sqrt, Domain::reals, {x}, Precision::fast); }
Tile fast::rsqrt(const Operand& x) { return elementwise(Code::rsqrt, Domain::reals, {x}, Precision::fast); }
Tile fast::sin(const Operand& x) { return elementwise(Code::sin, Domain::reals, {x}, Precision::fast); }
Tile fast::cos(const Operand& x) { return elementwise(Code::cos, Domain::reals, {x}, Precision::fast); }
Tile fast::tanh(const Operand& x) { return elementwise(Code::tanh, Domain::reals, {x}, Precision::fast); }
Tile fast::divide(const Operand& a, const Operand& b) {
  return elementwise(Code::divide, Domain::reals, {a, b}, Precision::fast);
}

}  // namespace tegula
