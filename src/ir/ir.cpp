#include "ir/ir.h"

#include <algorithm>

#include "ir/ranges.h"

namespace tegula::ir {

Function Function::empty_copy() const {
  Function copy(name, signature);
  static_cast<FunctionHeader&>(copy) = *this;
  copy.body.warps = body.warps;
  return copy;
}

Function Function::clone() const {
  Function copy = empty_copy();
  copy.values_ = values_;
  // Values of removed operations would otherwise point into this function.
  for (ValueInfo& info : copy.values_) info.definition = nullptr;
  copy.adopt_copies(copy.body = body);
  return copy;
}

void Function::adopt_copies(Region& region) {
  for (Op*& op : region.ops) {
    op = &own(*op);
    for (Value result : op->results) values_[result.id].definition = op;
    for (Region& inner : op->regions) adopt_copies(inner);
  }
}

const Op* Function::defined_by(Value value, Code code) const {
  const Op* op = (*this)[value].definition;
  return op != nullptr && op->code == code ? op : nullptr;
}

std::optional<Number> Function::constant(Value value) const {
  std::optional<Constant> known = match<Constant>(value);
  return known ? std::optional(Number{known->bits}) : std::nullopt;
}

Distribution Function::distribution(Value value) const {
  const ValueInfo& info = (*this)[value];
  if (info.distribution) return *info.distribution;
  ensure(info.type.shape.empty(), "a tile has no layout");
  return Distribution::everywhere({}, body.warps, schedule.blocks);
}

Value Function::new_value(const Type& type) {
  values_.push_back({.type = type, .range = range_of_type(type.dtype), .recomputable = type.shape.empty()});
  return {value_count() - 1};
}

void Function::add_remark(const Remark& remark) {
  auto is_same = [&](const Remark& other) {
    return other.text == remark.text && to_string(other.where) == to_string(remark.where);
  };
  if (std::none_of(remarks.begin(), remarks.end(), is_same)) remarks.push_back(remark);
}

void walk(const Region& region, const std::function<void(Op&)>& visit) {
  for (Op* op : region.ops) walk(*op, visit);
}

void walk(Op& outer, const std::function<void(Op&)>& visit) {
  visit(outer);
  for (const Region& inner : outer.regions) walk(inner, visit);
}

std::vector<Op*> find_all(const Region& region, Code code) {
  std::vector<Op*> found;
  walk(region, [&](Op& op) {
    if (op.code == code) found.push_back(&op);
  });
  return found;
}

bool encloses(const Op& outer, const Op& inner) {
  bool found = &outer == &inner;
  for (const Region& region : outer.regions) walk(region, [&](const Op& op) { found = found || &op == &inner; });
  return found;
}

bool has_effect(const Op& op, Effect effect) {
  for (const Region& region : op.regions) {
    for (const Op* inner : region.ops) {
      if (has_effect(*inner, effect)) return true;
    }
  }
  return effect_of(op.code) == effect;
}

}  // namespace tegula::ir
