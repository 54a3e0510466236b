#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/fold.h"
#include "ir/ranges.h"
#include "support/numbers.h"

namespace tegula::ir {
namespace {

Value fold_cast(Builder& builder, DType to, Value value) {
  const Function& function = builder.function;
  DType from = function.dtype(value);
  if (from == to) return value;
  if ((is_narrow_float(from) && to != f32) || (is_narrow_float(to) && from != f32))
    return builder.cast(builder.cast(value, f32), to);
  if (auto inner = function.match<Cast>(value, Code::cast)) {
    Value source = inner->x;
    DType first = function.dtype(source);
    bool kept_integer = !is_float(first) && first != u64 && is_integer(from) && fits(function.range(source), from);
    if (kept_integer || (is_half(first) && first == to)) return builder.cast(source, to);
  }
  Sum sum = is_signed(from) && to == i64 ? split_offset(function, value) : Sum{};
  if (sum.offset != 0 && !may_wrap(function, *function[value].definition)) {
    return builder.apply(Code::add, builder.cast(sum.base, to), sum.offset);
  }
  return {};
}

Value fold_logic(Builder& builder, Code code, Value a, Value b) {
  if (code == Code::min || code == Code::max) {
    return builder.apply(code == Code::min ? Code::bit_and : Code::bit_or, {a, b});
  }
  if (code != Code::bit_and && code != Code::bit_or) return {};
  if (auto known = builder.function.constant(b)) return (known->bits != 0) == (code == Code::bit_and) ? a : b;
  return a == b ? a : Value{};
}

/// The rules for one operation on two signed integers. If the operation commutes, a constant is already the second
/// operand.
class IntegerRules {
 public:
  IntegerRules(Builder& builder, Value a, Value b)
      : builder_(builder),
        function_(builder.function),
        a_(a),
        b_(b),
        known_(function_.constant(b).has_value()),
        x_(split_offset(function_, a)),
        y_(split_offset(function_, b)) {}

  Value fold(Code code) {
    switch (code) {
      case Code::add:
      case Code::subtract: return sum(code);
      case Code::multiply: return known_ ? scaled(y_.offset) : Value{};
      case Code::divide:
      case Code::remainder: return known_ && y_.offset > 0 ? divided(code, y_.offset) : Value{};
      case Code::shift_left:
        return known_ && y_.offset >= 0 && y_.offset < 62 ? builder_.apply(Code::multiply, a_, int64_t{1} << y_.offset)
                                                          : Value{};
      case Code::shift_right:
      case Code::bit_and: return known_ ? bit_field(code) : Value{};
      case Code::bit_xor: return flipped();
      case Code::min:
      case Code::max: return extreme(code);
      case Code::less: return compared();
      case Code::less_equal: return builder_.apply(Code::bit_not, {builder_.apply(Code::less, {b_, a_})});
      case Code::equal: return a_ == b_ ? builder_.truth(true) : Value{};
      default: return {};
    }
  }

 private:
  const KnownRange& range(Value value) const { return function_.range(value); }
  bool is_exact_sum(Value value) const { return !may_wrap(function_, *function_[value].definition); }
  Value plus(Value base, int64_t offset) { return offset == 0 ? base : builder_.apply(Code::add, base, offset); }
  static int64_t wrapping(Code code, int64_t a, int64_t b) { return evaluate(code, i64, i64, {a}, {b}).bits; }

  Value sum(Code code) {
    int64_t offset = wrapping(code, x_.offset, y_.offset);
    if (known_) return code == Code::add && x_.offset == 0 && offset != 0 ? Value{} : plus(x_.base, offset);
    if (Value rounded = code == Code::add ? rounded_down(b_) : Value{}) return rounded;
    if (code == Code::subtract && x_.base == y_.base) return builder_.constant(function_.dtype(a_), wrapped(offset));
    if (!x_.base || (x_.offset == 0 && y_.offset == 0)) return {};
    return plus(builder_.apply(code, {x_.base, y_.base}), offset);
  }

  /// a - (a & mask) is a & ~mask, whose low bits are known. Null unless `low` is such a part of a.
  Value without(Value low) {
    auto part = function_.match<Binary>(low, Code::bit_and);
    std::optional<Number> mask = part && part->a == a_ ? function_.constant(part->b) : std::nullopt;
    return mask ? builder_.apply(Code::bit_and, a_, ~mask->bits) : Value{};
  }

  /// a + `term`, if that takes away a's low bits, by itself or beside one other term.
  Value rounded_down(Value term, bool may_have_other = true) {
    if (auto negation = function_.match<Unary>(term, Code::negate)) return without(negation->x);
    if (auto difference = function_.match<Binary>(term, Code::subtract)) {
      if (Value rounded = without(difference->b)) return builder_.add(rounded, difference->a);
    }
    if (auto sum = function_.match<Binary>(term, Code::add); sum && may_have_other) {
      if (Value rounded = rounded_down(sum->a, false)) return builder_.add(rounded, sum->b);
      if (Value rounded = rounded_down(sum->b, false)) return builder_.add(rounded, sum->a);
    }
    return {};
  }

  Number wrapped(int64_t value) const { return convert({value}, i64, function_.dtype(a_)); }

  Value scaled(int64_t factor) {
    if (factor == 1) return a_;
    if (x_.offset != 0) return plus(builder_.multiply(x_.base, b_), wrapping(Code::multiply, x_.offset, factor));
    auto inner = function_.match<Binary>(a_, Code::multiply);
    if (!inner || !function_.constant(inner->b)) return {};
    return builder_.multiply(inner->a, builder_.multiply(inner->b, b_));
  }

  Value divided(Code code, int64_t by) {
    if (by == 1) return code == Code::divide ? a_ : builder_.constant(function_.dtype(a_), {});
    if (range(a_).min < 0) return {};
    if (std::has_single_bit(static_cast<uint64_t>(by))) {
      return code == Code::divide ? builder_.apply(Code::shift_right, a_, std::countr_zero(static_cast<uint64_t>(by)))
                                  : builder_.apply(Code::bit_and, a_, by - 1);
    }
    if (code == Code::remainder && range(a_).max < by) return a_;
    if (x_.offset <= 0 || range(x_.base).min < 0 || !is_exact_sum(a_)) return {};
    // For (base + c) / by: whole multiples of `by` in c move out of the division. So does a part of c too small to
    // carry the sum past the next multiple, given the known divisor of base.
    int64_t whole = x_.offset / by, small = x_.offset % std::gcd(divisor(range(x_.base)), by);
    if (whole == 0 && small == 0) return {};
    Value rest = builder_.apply(code, {plus(x_.base, x_.offset - whole * by - small), b_});
    return plus(rest, code == Code::divide ? whole : small);
  }

  /// `value` as base | offset, where the two share no bit.
  Sum split_bits(Value value, const Sum& sum) {
    if (!sum.base || sum.offset <= 0 || range(sum.base).min < 0 || !is_exact_sum(value)) return {value};
    if ((range(sum.base).bits & sum.offset) == 0) return sum;
    int64_t low = sum.offset % divisor(range(sum.base));
    return {plus(sum.base, sum.offset - low), low};
  }

  Value bit_field(Code code) {
    if (code == Code::shift_right ? y_.offset == 0 : (range(a_).bits & ~y_.offset) == 0) return a_;
    Sum parts = split_bits(a_, x_);
    if (parts.offset == 0) return {};
    return plus(builder_.apply(code, {parts.base, b_}), wrapping(code, parts.offset, y_.offset));
  }

  /// For the XOR of a swizzle: constant bits that the variable parts cannot touch become a plain offset, which an
  /// instruction can then hold as its displacement.
  Value flipped() {
    if (known_ && y_.offset <= 0) return y_.offset == 0 ? a_ : Value{};
    Sum p = split_bits(a_, x_), q = known_ ? y_ : split_bits(b_, y_);
    if (p.offset == 0 && (known_ ? q.offset & ~range(a_).bits : q.offset) == 0) return {};
    Value variable = known_ ? p.base : builder_.apply(Code::bit_xor, {p.base, q.base});
    int64_t bits = p.offset ^ q.offset, touched = range(variable).bits;
    return plus(builder_.apply(Code::bit_xor, variable, bits & touched), bits & ~touched);
  }

  Value extreme(Code code) {
    if (a_ == b_ || range(a_).max <= range(b_).min) return code == Code::min ? a_ : b_;
    if (range(b_).max <= range(a_).min) return code == Code::min ? b_ : a_;
    return {};
  }

  /// With x and n multiples of g, x + c < n does not depend on c mod g.
  Value compared() {
    if (a_ == b_) return builder_.truth(false);
    if (!x_.base || x_.offset == 0 || !is_exact_sum(a_)) return {};
    int64_t spare = floor_mod(x_.offset, std::min(divisor(range(x_.base)), divisor(range(b_))));
    return spare == 0 ? Value{} : builder_.apply(Code::less, {plus(x_.base, x_.offset - spare), b_});
  }

  Builder& builder_;
  const Function& function_;
  Value a_, b_;
  bool known_;
  Sum x_, y_;
};

Value fold_constants(Builder& builder, Code code, DType dtype, const Values& operands) {
  std::array<Number, 3> numbers{};
  for (size_t i = 0; i < operands.size(); ++i) {
    std::optional<Number> number = builder.function.constant(operands[i]);
    if (!number) return {};
    numbers[i] = *number;
  }
  DType from = builder.function.dtype(operands.back());
  return builder.constant(dtype, evaluate(code, from, dtype, numbers[0], numbers[1], numbers[2]));
}

}  // namespace

Value fold_elementwise(Builder& builder, const OpData& op, DType dtype) {
  if (Value constant = fold_constants(builder, op.code, dtype, op.operands)) return constant;
  const Function& function = builder.function;
  if (op.code == Code::cast) return fold_cast(builder, dtype, op.as<Cast>().x);
  if (op.code == Code::select) {
    auto [condition, then, otherwise] = op.as<Select>();
    if (auto known = function.constant(condition)) return known->bits != 0 ? then : otherwise;
    return then == otherwise ? then : Value{};
  }
  if (op.code == Code::bit_not) {
    auto inner = function.match<Unary>(op.as<Unary>().x, Code::bit_not);
    return inner ? inner->x : Value{};
  }
  if (!has_form<Binary>(op.code)) return {};
  auto [a, b] = op.as<Binary>();
  if (is_commutative(op.code) && function.constant(a)) return builder.apply(op.code, {b, a});
  if (function.dtype(a) == boolean) return fold_logic(builder, op.code, a, b);
  return is_signed(function.dtype(a)) ? IntegerRules(builder, a, b).fold(op.code) : Value{};
}

}  // namespace tegula::ir
