#include "cpu/rows.h"

#include "ir/movement.h"
#include "ir/ranges.h"
#include "support/text.h"

namespace tegula::cpu {

using namespace ir;

void Rows::each_row(const Shape& shape, int axis, const Visit& visit) {
  Coordinates at(shape.size(), "0");
  std::string loops;
  for (int each = 0; each < std::ssize(shape); ++each) {
    if (each == axis || shape[each] == 1) continue;
    const std::string& index = at[each] = cat('c', each);
    loops += cat(loops.empty() ? "" : " ", "for (i64 ", index, " = 0; ", index, " < ", shape[each], "; ++", index, ')');
  }
  elements_.block(loops, [&] { visit(at); });
}

void Rows::along(Coordinates at, int axis, const std::string& begin, const std::string& end, bool independent,
                 const Visit& visit) {
  if (axis >= 0) at[axis] = cat('j');
  if (independent) elements_.line("#pragma GCC ivdep");
  elements_.block(cat("for (i64 j = ", begin, "; j < ", end, "; ++j)"), [&] { visit(at); });
}

void Rows::each_element(const Shape& shape, int axis, const Visit& visit) {
  each_row(shape, axis,
           [&](const Coordinates& row) { along(row, axis, "0", cat(axis < 0 ? 1 : shape[axis]), false, visit); });
}

std::optional<int> Rows::source_axis(const Op& movement, int axis) const {
  const Shape& from = function_.shape(source_of(movement));
  if (movement.code == Code::broadcast) return from.empty() || from[axis] == 1 ? -1 : axis;
  if (movement.code == Code::permute) return ir::source_axis(movement, axis);
  if (movement.code != Code::reshape)
    return function_[movement.result()].recomputable || movement.code == Code::convert ? std::optional(axis)
                                                                                       : std::nullopt;
  for (const AxisGroup& group : reshape_groups(from, function_.shape(movement.result()))) {
    if (group.intact() && group.to[0] == axis) return group.from[0];
  }
  return std::nullopt;
}

std::optional<int64_t> Rows::slope(Value value, int axis) {
  if (axis < 0 || function_.shape(value).empty()) return 0;
  auto [entry, is_new] = slopes_.try_emplace({value, axis});
  const Op* op = function_[value].definition;
  if (!is_new || op == nullptr) return entry->second;
  if (op->code == Code::iota) return entry->second = 1;
  if (is_movement(op->code)) {
    std::optional<int> source = source_axis(*op, axis);
    return entry->second = source ? slope(source_of(*op), *source) : std::nullopt;
  }
  if (!is_elementwise(op->code)) return std::nullopt;
  bool is_flat = true;
  for (Value operand : op->operands) is_flat = is_flat && slope(operand, axis) == 0;
  if (is_flat) return entry->second = 0;
  bool is_sum = (op->code == Code::add || op->code == Code::subtract) && function_.dtype(value) == i64 &&
                !may_wrap(function_, *op);
  if (!is_sum) return std::nullopt;
  std::optional<int64_t> a = slope(op->as<Binary>().a, axis), b = slope(op->as<Binary>().b, axis);
  return entry->second = a && b ? std::optional(op->code == Code::add ? *a + *b : *a - *b) : std::nullopt;
}

bool Rows::tighten(Value mask, const Coordinates& at, int axis) {
  if (function_.range(mask).min == 1) return true;
  if (slope(mask, axis) == 0) {
    elements_.line(cat("if (!", elements_.get(mask, at), ") high = 0;"));
    return true;
  }
  const Op* op = function_[mask].definition;
  if (op == nullptr) return false;
  if (is_movement(op->code)) {
    std::optional<int> source = source_axis(*op, axis);
    return source && tighten(source_of(*op), elements_.source_coordinates(*op, at), *source);
  }
  if (op->code == Code::bit_and) {
    bool first = tighten(op->as<Binary>().a, at, axis);
    return tighten(op->as<Binary>().b, at, axis) && first;
  }
  bool is_negated = op->code == Code::bit_not;
  std::optional<Binary> less = function_.match<Binary>(is_negated ? op->as<Unary>().x : mask, Code::less);
  if (!less || slope(less->a, axis) != 1 || slope(less->b, axis) != 0) return false;
  std::string first = elements_.get(less->a, at), limit = elements_.get(less->b, at);
  std::string steps = cat('(', first, " < ", limit, " ? i64(min<u64>(u64(", limit, ") - u64(", first, "), high)) : 0)");
  elements_.line(is_negated ? cat("low = max(low, ", steps, ");") : cat("high = ", steps, ';'));
  return true;
}

std::function<std::string(const Coordinates&)> Rows::bound(Value mask, const Coordinates& at, int axis,
                                                           int64_t extent) {
  elements_.line(cat("i64 low = 0, high = ", extent, ';'));
  bool is_complete = tighten(mask, at, axis);
  return [this, mask, is_complete](const Coordinates& element) {
    return is_complete ? "true" : elements_.get(mask, element);
  };
}

}  // namespace tegula::cpu
