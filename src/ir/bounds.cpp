#include "ir/bounds.h"

#include <algorithm>

#include "ir/movement.h"
#include "ir/ranges.h"
#include "support/numbers.h"

namespace tegula::ir {

void TileBounds::let_vary(Value index, Value last) {
  varies_[index] = true;
  known_[{index, false}] = index;
  known_[{index, true}] = last;
}

bool TileBounds::varies(Value value) {
  if (varies_.empty()) return false;
  if (auto found = varies_.find(value); found != varies_.end()) return found->second;
  const Op* op = function_[value].definition;
  return varies_[value] =
             op != nullptr && std::ranges::any_of(op->operands, [&](Value operand) { return varies(operand); });
}

Value TileBounds::is_everywhere(Value mask, bool wanted) {
  if (is_one_number(mask)) return wanted ? mask : builder_.apply(Code::bit_not, {mask});
  if (!function_[mask].recomputable) return builder_.truth(false);
  auto [entry, is_new] = known_.try_emplace({mask, wanted});
  return is_new ? entry->second = derived_test(*function_[mask].definition, wanted) : entry->second;
}

Value TileBounds::derived_test(const Op& op, bool wanted) {
  if (is_movement(op.code) && op.code != Code::slice) return is_everywhere(source_of(op), wanted);
  if (op.code == Code::bit_not) return is_everywhere(op.as<Unary>().x, !wanted);
  if (!has_form<Binary>(op.code)) return builder_.truth(false);
  auto [a, b] = op.as<Binary>();
  if (op.code == Code::bit_and || op.code == Code::bit_or) {
    Values parts{is_everywhere(a, wanted), is_everywhere(b, wanted)};
    return builder_.apply((op.code == Code::bit_and) == wanted ? Code::bit_and : Code::bit_or, parts);
  }
  if (op.code != Code::less || !is_signed(function_.dtype(a))) return builder_.truth(false);
  Values closest{bound(a, wanted), bound(b, !wanted)};
  if (!closest[0] || !closest[1]) return builder_.truth(false);
  Value is_less = builder_.apply(Code::less, closest);
  return wanted ? is_less : builder_.apply(Code::bit_not, {is_less});
}

Value TileBounds::bound(Value tile, bool is_upper) {
  if (is_one_number(tile)) return tile;
  auto [entry, is_new] = known_.try_emplace({tile, is_upper});
  return is_new ? entry->second = derived_bound(*function_[tile].definition, is_upper) : entry->second;
}

Value TileBounds::derived_bound(const Op& op, bool is_upper) {
  const Type& type = function_.type(op.result());
  auto combined = [&](Code code, Value a, Value b) { return a && b ? builder_.apply(code, {a, b}) : Value{}; };
  switch (op.code) {
    case Code::iota: return builder_.integer(is_upper ? type.shape[0] - 1 : 0);
    case Code::broadcast:
    case Code::reshape:
    case Code::permute: return bound(source_of(op), is_upper);
    case Code::min:
    case Code::max: {
      auto [a, b] = op.as<Binary>();
      Value first = bound(a, is_upper);
      return combined(op.code, first, bound(b, is_upper));
    }
    case Code::add:
    case Code::subtract: {
      auto [a, b] = op.as<Binary>();
      Value first = may_wrap(function_, op) ? Value{} : bound(a, is_upper);
      return combined(op.code, first, bound(b, op.code == Code::add ? is_upper : !is_upper));
    }
    case Code::multiply:
    case Code::divide:
    case Code::shift_right: {
      auto [a, b] = op.as<Binary>();
      std::optional<Number> by = function_.constant(b);
      bool is_rising = by && by->bits > 0 && (op.code != Code::multiply || !may_wrap(function_, op));
      return is_rising ? combined(op.code, bound(a, is_upper), b) : Value{};
    }
    case Code::cast: {
      Value x = op.as<Cast>().x;
      bool is_kept = is_signed(function_.dtype(x)) && fits(function_.range(x), type.dtype);
      Value before = is_kept ? bound(x, is_upper) : Value{};
      return before ? builder_.cast(before, type.dtype) : before;
    }
    default: return {};
  }
}

}  // namespace tegula::ir
