#include "ir/bounds.h"

#include "ir/facts.h"
#include "support/numbers.h"

namespace tegula::ir {

Value TileBounds::is_everywhere(Value mask, bool wanted) {
  if (function_.shape(mask).empty()) return wanted ? mask : builder_.apply(Code::bit_not, {mask});
  if (!function_[mask].recomputable) return builder_.truth(false);
  auto [entry, is_new] = known_.try_emplace({mask, wanted});
  return is_new ? entry->second = derived_test(*function_[mask].definition, wanted) : entry->second;
}

Value TileBounds::derived_test(const Op& op, bool wanted) {
  if (is_movement(op.code) && op.code != Code::slice) return is_everywhere(op.operands[0], wanted);
  if (op.code == Code::bit_not) return is_everywhere(op.operands[0], !wanted);
  if (op.code == Code::bit_and || op.code == Code::bit_or) {
    Values parts{is_everywhere(op.operands[0], wanted), is_everywhere(op.operands[1], wanted)};
    return builder_.apply((op.code == Code::bit_and) == wanted ? Code::bit_and : Code::bit_or, parts);
  }
  if (op.code != Code::less || !is_signed(function_.dtype(op.operands[0]))) return builder_.truth(false);
  Values closest{bound(op.operands[0], wanted), bound(op.operands[1], !wanted)};
  return closest[0] && closest[1] ? is_everywhere(builder_.apply(Code::less, closest), wanted) : builder_.truth(false);
}

Value TileBounds::bound(Value tile, bool is_upper) {
  if (function_.shape(tile).empty()) return tile;
  auto [entry, is_new] = known_.try_emplace({tile, is_upper});
  return is_new ? entry->second = derived_bound(*function_[tile].definition, is_upper) : entry->second;
}

Value TileBounds::derived_bound(const Op& op, bool is_upper) {
  const Type& type = function_.type(op.result());
  auto combined = [&](Code code, Value a, Value b) { return a && b ? builder_.apply(code, {a, b}) : Value{}; };
  auto of = [&](size_t operand, bool is_same_side) { return bound(op.operands[operand], is_upper == is_same_side); };
  switch (op.code) {
    case Code::iota: return builder_.integer(is_upper ? type.shape[0] - 1 : 0);
    case Code::broadcast:
    case Code::reshape:
    case Code::permute: return of(0, true);
    case Code::min:
    case Code::max: {
      Value first = of(0, true);
      return combined(op.code, first, of(1, true));
    }
    case Code::add:
    case Code::subtract: {
      Value first = may_wrap(function_, op) ? Value{} : of(0, true);
      return combined(op.code, first, of(1, op.code == Code::add));
    }
    case Code::multiply:
    case Code::divide:
    case Code::shift_right: {
      std::optional<Number> by = function_.constant(op.operands[1]);
      bool is_rising = by && by->bits > 0 && (op.code != Code::multiply || !may_wrap(function_, op));
      return is_rising ? combined(op.code, of(0, true), op.operands[1]) : Value{};
    }
    case Code::cast: {
      bool is_kept = is_signed(function_.dtype(op.operands[0])) && fits(function_.facts(op.operands[0]), type.dtype);
      Value before = is_kept ? of(0, true) : Value{};
      return before ? builder_.cast(before, type.dtype) : before;
    }
    default: return {};
  }
}

}  // namespace tegula::ir
