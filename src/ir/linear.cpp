#include "ir/linear.h"

#include <algorithm>
#include <cstdlib>

#include "support/numbers.h"

namespace tegula::ir {
namespace {

/// Sums share their operands, so one that is followed to its end could take exponential time.
constexpr int most_steps = 64;

bool is_moderate(int64_t number) { return number > -narrow_limit && number < narrow_limit; }

struct Expansion {
  const Function& function;
  bool ignores_far_clamps;
  Linear sum = {};
  int steps = 0;

  /// A trace is not simplified, so a constant may still stand under a cast.
  std::optional<int64_t> integer(Value value) const {
    std::optional<Cast> cast = function.match<Cast>(value, Code::cast);
    std::optional<Number> number =
        function.constant(cast && function.dtype(value) == i64 && is_signed(function.dtype(cast->x)) ? cast->x : value);
    return number ? std::optional(number->bits) : std::nullopt;
  }

  bool looks_through(const Op& op, int64_t factor) {
    if (op.code == Code::convert) {
      add(op.as<Convert>().source, factor);
      return true;
    }
    if (!has_form<Binary>(op.code)) return false;
    auto [a, b] = op.as<Binary>();
    if (op.code == Code::add || op.code == Code::subtract) {
      add(a, factor);
      add(b, op.code == Code::add ? factor : -factor);
      return true;
    }
    if (is_commutative(op.code) && integer(a)) std::swap(a, b);
    std::optional<int64_t> by = integer(b);
    if (!by) return false;
    bool scales = op.code == Code::multiply && is_moderate(*by) && is_moderate(*by * factor);
    // `bounded` in the language clamps an index at this limit, divided by the step that it is then multiplied by.
    int64_t far = wide_limit / std::max<int64_t>(std::abs(factor), 1);
    bool is_far_clamp = (op.code == Code::min && *by > far) || (op.code == Code::max && *by < -far);
    if (!scales && !(is_far_clamp && ignores_far_clamps)) return false;
    add(a, scales ? *by * factor : factor);
    return true;
  }

  void add(Value value, int64_t factor) {
    if (std::optional<int64_t> number = integer(value);
        number && is_moderate(*number) && is_moderate(*number * factor)) {
      sum.constant += *number * factor;
      return;
    }
    const Op* op = function[value].definition;
    if (op == nullptr || ++steps > most_steps || function.dtype(value) != i64 || !looks_through(*op, factor))
      sum.terms[value] += factor;
  }
};

}  // namespace

Linear linear_difference(const Function& function, Value a, Value b) {
  Expansion expansion{function, false};
  expansion.add(a, 1);
  expansion.add(b, -1);
  std::erase_if(expansion.sum.terms, [](auto term) { return term.second == 0; });
  return expansion.sum;
}

Linear linear_coordinate(const Function& function, Value coordinate) {
  Expansion expansion{function, true};
  expansion.add(coordinate, 1);
  return expansion.sum;
}

}  // namespace tegula::ir
