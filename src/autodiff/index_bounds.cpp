#include "autodiff/index_bounds.h"

#include <algorithm>

#include "autodiff/trace_rewriter.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/parameters.h"

namespace tegula::autodiff {
namespace {

using namespace ir;
using Rounding = Quotient::Rounding;

/// Beyond any index, and small enough that a few of them can be added.
constexpr int64_t far = int64_t{1} << 60;

std::optional<int64_t> positive_constant(const Function& function, Value value) {
  Linear linear = linear_coordinate(function, value);
  return linear.terms.empty() && linear.constant > 0 ? std::optional(linear.constant) : std::nullopt;
}

/// Whether `flag` is (a % b != 0) & (((a % b < 0) != (b < 0)) == is_negative), by which a quotient is corrected.
bool is_correction(const Function& function, Value flag, Binary division, bool is_negative) {
  auto side = [&](Value value, Code code, int place) {
    const Op* op = value ? function.defined_by(value, code) : nullptr;
    return op != nullptr ? op->operands[place] : Value{};
  };
  auto compared_with = [&](Value value, Code code, int64_t number) {
    Value other = side(value, code, 1);
    return other && function.constant(other) == Number{number} ? side(value, code, 0) : Value{};
  };
  Value both = side(flag, Code::cast, 0), rest = compared_with(side(both, Code::bit_and, 0), Code::not_equal, 0);
  Value signs = compared_with(side(both, Code::bit_and, 1), Code::equal, is_negative ? 1 : 0);
  return side(rest, Code::remainder, 0) == division.a && side(rest, Code::remainder, 1) == division.b &&
         compared_with(side(signs, Code::not_equal, 0), Code::less, 0) == rest &&
         compared_with(side(signs, Code::not_equal, 1), Code::less, 0) == division.b;
}

/// A product with a positive constant.
std::optional<std::pair<Value, int64_t>> match_multiple(const Function& function, Value value) {
  std::optional<Binary> product = function.match<Binary>(value, Code::multiply);
  if (!product) return std::nullopt;
  if (auto factor = positive_constant(function, product->b)) return std::pair(product->a, *factor);
  if (auto factor = positive_constant(function, product->a)) return std::pair(product->b, *factor);
  return std::nullopt;
}

/// The indices from `threshold` on, or else those before it.
struct HalfLine {
  Value threshold;
  bool rises;
};

class Inverter {
 public:
  Inverter(const Function& function, Value index, Builder& builder, const Copy& copy)
      : function_(function), index_(index), builder_(builder), copy_(copy) {}

  bool narrow(Value condition, Value& begin, Value& end) {
    if (is_invariant(condition)) {
      end = builder_.select(copy_(condition), end, begin);
      return true;
    }
    if (auto both = function_.match<Binary>(condition, Code::bit_and))
      return narrow(both->a, begin, end) && narrow(both->b, begin, end);
    std::optional<Unary> negation = function_.match<Unary>(condition, Code::bit_not);
    const Op* op = function_[negation ? negation->x : condition].definition;
    if (op == nullptr || !has_form<Binary>(op->code)) return false;
    auto [a, b] = op->as<Binary>();
    if ((op->code != Code::less && op->code != Code::less_equal) || function_.dtype(a) != i64) return false;
    int64_t gap = op->code == Code::less ? 1 : 0;
    std::optional<HalfLine> line;
    if (is_invariant(a)) line = at_least(b, builder_.apply(Code::add, known(a), gap));
    if (is_invariant(b)) line = complement(at_least(a, builder_.apply(Code::add, known(b), 1 - gap)));
    if (negation) line = complement(line);
    if (!line) return false;
    Value& bound = line->rises ? begin : end;
    bound = builder_.apply(line->rises ? Code::max : Code::min, {bound, line->threshold});
    return true;
  }

 private:
  bool is_invariant(Value value) const { return can_precede(function_, value, {index_}); }

  Value clamped(Value value, int64_t limit) {
    return builder_.apply(Code::max, builder_.apply(Code::min, value, limit), -limit);
  }
  Value known(Value value) { return clamped(copy_(value), far); }

  static std::optional<HalfLine> complement(std::optional<HalfLine> line) {
    if (line) line->rises = !line->rises;
    return line;
  }

  /// Where `value` >= `least`.
  std::optional<HalfLine> at_least(Value value, Value least) {
    if (value == index_) return HalfLine{least, true};
    const Op* op = function_[value].definition;
    if (op == nullptr || function_.dtype(value) != i64) return std::nullopt;
    if (op->code == Code::convert) return at_least(op->as<Convert>().source, least);
    if (std::optional<Quotient> quotient = match_quotient(function_, value)) return of_quotient(*quotient, least);
    if (auto multiple = match_multiple(function_, value)) {
      Value raised = builder_.apply(Code::add, builder_.apply(Code::max, least, 0), multiple->second - 1);
      Value is_positive = builder_.apply(Code::less, {builder_.integer(0), least});
      return at_least(multiple->first,
                      builder_.apply(Code::divide, builder_.select(is_positive, raised, least), multiple->second));
    }
    return has_form<Binary>(op->code) ? of_binary(op->code, op->as<Binary>(), clamped(least, far)) : std::nullopt;
  }

  std::optional<HalfLine> of_quotient(const Quotient& quotient, Value least) {
    Value if_down = builder_.apply(Code::multiply, clamped(least, far / quotient.divisor), quotient.divisor);
    Value if_up = builder_.apply(Code::add, if_down, 1 - quotient.divisor);
    Value is_down = quotient.rounding == Rounding::to_zero ? builder_.apply(Code::less, {builder_.integer(0), least})
                                                           : builder_.truth(quotient.rounding == Rounding::down);
    return at_least(quotient.dividend, builder_.select(is_down, if_down, if_up));
  }

  std::optional<HalfLine> of_binary(Code code, Binary operands, Value least) {
    auto [a, b] = operands;
    if (is_commutative(code) && is_invariant(a)) std::swap(a, b);
    if (code == Code::subtract && is_invariant(a)) {
      Value most = builder_.apply(Code::subtract, {known(a), least});
      return complement(at_least(b, builder_.apply(Code::add, most, 1)));
    }
    if (!is_invariant(b)) return std::nullopt;
    if (code == Code::add) return at_least(a, builder_.apply(Code::subtract, {least, known(b)}));
    if (code == Code::subtract) return at_least(a, builder_.add(least, known(b)));
    if (code != Code::min && code != Code::max) return std::nullopt;
    std::optional<HalfLine> line = at_least(a, least);
    if (!line) return line;
    // The other side alone can make a minimum too small at every index, or a maximum large enough.
    Value is_short = builder_.apply(Code::less, {known(b), least});
    Value decides = code == Code::min ? is_short : builder_.apply(Code::bit_not, {is_short});
    Value beyond = builder_.integer(line->rises == (code == Code::min) ? far : -far);
    return HalfLine{builder_.select(decides, beyond, line->threshold), line->rises};
  }

  const Function& function_;
  Value index_;
  Builder& builder_;
  const Copy& copy_;
};

class HostBounds {
 public:
  HostBounds(const Function& function, Builder& builder, const Copy& copy)
      : function_(function), grid_(*find_grid(function)), builder_(builder), copy_(copy) {}

  Value bound(Value value, bool is_upper) {
    if (function_.dtype(value) != i64) return {};
    if (is_known_on_host(function_, value)) return copy_(value);
    const Values& indices = grid_.body().arguments;
    if (auto axis = std::ranges::find(indices, value) - indices.begin(); axis < std::ssize(indices))
      return is_upper ? builder_.apply(Code::add, copy_(grid_.as<Grid>().extents[axis]), -1) : builder_.integer(0);
    if (std::optional<Quotient> quotient = match_quotient(function_, value)) {
      Value dividend = is_upper ? bound(quotient->dividend, true) : Value{};
      if (!dividend) return {};
      int64_t extra = quotient->rounding == Rounding::up ? quotient->divisor - 1 : 0;
      return builder_.apply(Code::divide, builder_.apply(Code::add, dividend, extra), quotient->divisor);
    }
    if (auto multiple = match_multiple(function_, value)) {
      Value factor = bound(multiple->first, is_upper);
      return factor ? builder_.apply(Code::multiply, factor, multiple->second) : factor;
    }
    const Op* op = function_[value].definition;
    return op != nullptr && has_form<Binary>(op->code) ? of_binary(op->code, op->as<Binary>(), is_upper) : Value{};
  }

 private:
  Value of_binary(Code code, Binary operands, bool is_upper) {
    if (code != Code::add && code != Code::subtract && code != Code::min && code != Code::max) return {};
    Value a = bound(operands.a, is_upper), b = bound(operands.b, is_upper != (code == Code::subtract));
    if (a && b) return builder_.apply(code, {a, b});
    // One side of a minimum bounds it, unless that is one of the far limits at which the language clamps an index.
    constexpr int64_t largest_real_limit = 1 << 24;
    Value either = a ? a : b;
    bool is_bound = either && code == (is_upper ? Code::min : Code::max) &&
                    builder_.function.range(either).min < largest_real_limit;
    return is_bound ? either : Value{};
  }

  const Function& function_;
  const Op& grid_;
  Builder& builder_;
  const Copy& copy_;
};

}  // namespace

std::optional<Quotient> match_quotient(const Function& function, Value value) {
  const Op* op = function[value].definition;
  if (op == nullptr || function.dtype(value) != i64) return std::nullopt;
  bool is_corrected = op->code == Code::add || op->code == Code::subtract;
  std::optional<Binary> division = function.match<Binary>(is_corrected ? op->as<Binary>().a : value, Code::divide);
  std::optional<int64_t> divisor = division ? positive_constant(function, division->b) : std::nullopt;
  if (!division || !divisor) return std::nullopt;
  if (!is_corrected) return Quotient{division->a, *divisor, Rounding::to_zero};
  if (!is_correction(function, op->as<Binary>().b, *division, op->code == Code::subtract)) return std::nullopt;
  return Quotient{division->a, *divisor, op->code == Code::add ? Rounding::up : Rounding::down};
}

Value unclamped(const Function& function, Value end) {
  std::optional<Binary> lesser = function.match<Binary>(end, Code::min);
  return lesser && function.range(lesser->b).min >= far ? lesser->a : end;
}

bool counts_tiles(const Function& function, Value count, Value size, int64_t extent) {
  std::optional<Quotient> quotient = match_quotient(function, unclamped(function, count));
  if (!quotient || quotient->divisor != extent) return false;
  Linear excess = linear_difference(function, quotient->dividend, size);
  return excess.terms.empty() && excess.constant == (quotient->rounding == Rounding::up ? 0 : extent - 1);
}

bool can_precede(const Function& function, Value value, const Values& indices) {
  return std::ranges::none_of(sources_of(function, {value}), [&](Value each) {
    const Op* op = function[each].definition;
    if (op == nullptr) return std::ranges::count(indices, each) > 0;
    // A region cannot be copied early, and a load through pointers has no bounds to make that safe.
    return !op->regions.empty() || op->code == Code::pointers;
  });
}

bool is_never_negative(const Function& function, Value value) {
  std::optional<Quotient> quotient = match_quotient(function, value);
  return function.range(value).min >= 0 || (quotient && is_never_negative(function, quotient->dividend));
}

Value host_upper_bound(const Function& function, Value value, Builder& builder, const Copy& copy) {
  return HostBounds(function, builder, copy).bound(value, true);
}

bool narrow_to(const Function& function, Value condition, Value index, Value& begin, Value& end, Builder& builder,
               const Copy& copy) {
  Value first = begin, last = end;
  if (!Inverter(function, index, builder, copy).narrow(condition, first, last)) return false;
  begin = builder.apply(Code::min, {first, end});
  end = builder.apply(Code::max, {last, begin});
  return true;
}

}  // namespace tegula::autodiff
