#include "ir/ir.h"

#include "ir/facts.h"
#include "support/text.h"

namespace tegula::ir {

Function Function::empty_copy() const {
  Function copy(name, signature);
  copy.guards = guards;
  copy.body.warps = body.warps;
  copy.blocks = blocks;
  copy.is_paired = is_paired;
  copy.takes_turns = takes_turns;
  copy.producer_warps = producer_warps;
  copy.is_persistent = is_persistent;
  copy.equalities = equalities;
  copy.resident_blocks = resident_blocks;
  copy.least_lengths = least_lengths;
  copy.shared_bytes = shared_bytes;
  return copy;
}

const Op* Function::defined_by(Value value, Code code) const {
  const Op* op = (*this)[value].definition;
  return op != nullptr && op->code == code ? op : nullptr;
}

std::optional<Number> Function::constant(Value value) const {
  const Op* op = defined_by(value, Code::constant);
  return op != nullptr ? std::optional(Number{op->attributes[0]}) : std::nullopt;
}

Distribution Function::distribution(Value value) const {
  const ValueInfo& info = (*this)[value];
  if (info.distribution) return *info.distribution;
  ensure(info.type.shape.empty(), "a tile has no distribution");
  return Distribution::everywhere({}, body.warps, blocks);
}

Value Function::new_value(const Type& type) {
  values_.push_back({.type = type, .facts = facts_of_type(type.dtype), .recomputable = type.shape.empty()});
  return {value_count() - 1};
}

void walk(const Region& region, const std::function<void(Op&)>& visit) {
  for (Op* op : region.ops) {
    visit(*op);
    for (const Region& inner : op->regions) walk(inner, visit);
  }
}

bool has_effect(const Op& op, Effect effect) {
  for (const Region& region : op.regions) {
    for (const Op* inner : region.ops) {
      if (has_effect(*inner, effect)) return true;
    }
  }
  return effect_of(op.code) == effect;
}

std::vector<Op*> find_all(const Region& region, Code code) {
  std::vector<Op*> found;
  walk(region, [&](Op& op) {
    if (op.code == code) found.push_back(&op);
  });
  return found;
}

bool holds(const Op& outer, const Op& inner) {
  bool found = &outer == &inner;
  for (const Region& region : outer.regions) walk(region, [&](const Op& op) { found = found || &op == &inner; });
  return found;
}

std::set<const Op*> thread_level_ops(const Function& function) {
  std::set<const Op*> ops;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::threads) walk(op.regions[0], [&](const Op& inner) { ops.insert(&inner); });
  });
  return ops;
}

Op* find_grid(const Function& function) {
  for (Op* op : function.body.ops) {
    if (op->code == Code::grid) return op;
  }
  return nullptr;
}

std::optional<Sharing> sharing_of(const Function& function, Value memory) {
  const Op* buffer = function.defined_by(memory, Code::shared_buffer);
  return buffer != nullptr ? std::optional(static_cast<Sharing>(buffer->attributes[1])) : std::nullopt;
}

Value stop_condition(const Op& loop) {
  for (const Op* op : loop.regions[0].ops) {
    if (op->code == Code::last_trip) return op->operands[0];
  }
  return {};
}

Access::Access(const Op& op)
    : memory(op.operands[0]),
      offsets(op.operands[1]),
      mask(op.operands[2]),
      writes(effect_of(op.code) == Effect::writes),
      data(writes ? op.operands[3] : op.result()) {
  if (op.code == Code::atomic || op.code == Code::update) atomic = static_cast<Atomic>(op.attributes.back());
}

bool is_access(Code code) { return (code >= Code::atomic && code <= Code::store) || code >= Code::read_matrices; }

std::vector<Carried> carried_by(const Op& loop) {
  const Region& body = loop.regions[0];
  std::vector<Carried> carried;
  carried.reserve(loop.results.size());
  for (size_t i = 0; i < loop.results.size(); ++i) {
    carried.push_back({loop.operands[2 + i], body.arguments[1 + i], body.yields[i], loop.results[i]});
  }
  return carried;
}

}  // namespace tegula::ir
