#include "ir/builder.h"

#include <algorithm>

#include "ir/facts.h"
#include "ir/fold.h"
#include "support/numbers.h"

namespace tegula::ir {
namespace {

/// Each step of a butterfly doubles the work of recomputing an element. Past this, the tile is held in registers.
constexpr int max_slice_paths = 16;

size_t hash_of(Code code, const Type& type, const Values& operands, const Shape& attributes) {
  auto hash = static_cast<size_t>(code) * 16 + static_cast<size_t>(type.dtype);
  auto mix = [&](int64_t part) { hash = (hash ^ static_cast<size_t>(part)) * 0x9e3779b97f4a7c15 + (hash >> 29); };
  for (Value operand : operands) mix(operand.id);
  for (int64_t attribute : attributes) mix(attribute);
  return hash;
}

void edit_region(Builder& builder, Region& region, const std::function<void(Builder&, Op&)>& visit) {
  std::vector<Op*> ops;
  ops.swap(region.ops);
  for (Op* op : ops) {
    for (Region& inner : op->regions) {
      builder.enter(inner);
      edit_region(builder, inner, visit);
      builder.leave();
    }
    builder.where = op->where;
    visit(builder, *op);
  }
}

}  // namespace

void Builder::enter(Region& region) { scopes_.push_back({&region, {}}); }

void Builder::leave() { scopes_.pop_back(); }

Value Builder::new_value(const Type& type, int depth) {
  Value value = function.new_value(type);
  depths_.resize(function.value_count());
  depths_[value.id] = depth;
  return value;
}

Value Builder::argument(const Type& type) { return region().arguments.emplace_back(new_value(type, depth())); }

Value Builder::loop_index(Value begin, Value end, int64_t step) {
  Value index = argument(function.type(begin));
  function[index].facts = facts_of_index(function, function.facts(begin), end, step);
  return index;
}

bool Builder::is_recomputable(Code code, const Values& operands) const {
  if (code == Code::convert || (code > Code::iota && !is_elementwise(code) && !is_movement(code))) return false;
  return std::all_of(operands.begin(), operands.end(), [&](Value value) { return function[value].recomputable; });
}

Op& Builder::append_at(int depth, Op op, const std::vector<Type>& results) {
  Op& owned = function.own(std::move(op));
  for (const Type& type : results) {
    Value result = owned.results.emplace_back(new_value(type, depth));
    ValueInfo& info = function[result];
    info.definition = &owned;
    info.facts = facts_of_result(function, owned, owned.results.size() - 1);
    info.recomputable = info.recomputable || is_recomputable(owned.code, owned.operands);
    if (!info.recomputable || type.shape.empty()) continue;
    for (Value operand : owned.operands)
      info.slice_paths = std::min(info.slice_paths + function[operand].slice_paths, 2 * max_slice_paths);
    if (owned.code == Code::slice) info.slice_paths = std::max(info.slice_paths, 1);
  }
  scopes_[depth].region->ops.push_back(&owned);
  return owned;
}

Op& Builder::append(Code code, Values operands, Shape attributes, const std::vector<Type>& results) {
  return append_at(depth(), {code, std::move(operands), std::move(attributes), where}, results);
}

std::vector<Type> Builder::types_of(const Values& values) const {
  std::vector<Type> types;
  for (Value value : values) types.push_back(function.type(value));
  return types;
}

Op& Builder::append_loop(Values operands, int64_t step, Region body) {
  Op& op = append(Code::loop, std::move(operands), {step}, types_of(body.yields));
  op.regions = {std::move(body)};
  return op;
}

Op& Builder::append_branch(Value condition, Region then, Region otherwise) {
  Op& op = append(Code::branch, {condition}, {}, types_of(then.yields));
  op.regions = {std::move(then), std::move(otherwise)};
  return op;
}

Values Builder::branch(Value condition, const std::function<Values(bool taken)>& arm) {
  if (auto known = function.constant(condition)) return arm(known->bits != 0);
  Region then, otherwise;
  for (Region* region : {&then, &otherwise}) {
    enter(*region);
    region->yields = arm(region == &then);
    leave();
  }
  return append_branch(condition, then, otherwise).results;
}

Value Builder::intern(Code code, const Type& type, Values operands, Shape attributes) {
  size_t hash = hash_of(code, type, operands, attributes);
  for (const Scope& scope : scopes_) {
    for (auto [entry, end] = scope.pure_ops.equal_range(hash); entry != end; ++entry) {
      const Op& op = *entry->second;
      if (op.code == code && op.operands == operands && op.attributes == attributes &&
          function.type(op.result()) == type) {
        return op.result();
      }
    }
  }
  int place = depth();
  if (operands.empty() || (hoists && is_recomputable(code, operands))) {
    place = 0;
    for (Value operand : operands) place = std::max(place, depth(operand));
  }
  const Op& op = append_at(place, {code, std::move(operands), std::move(attributes), where}, {type});
  scopes_[place].pure_ops.emplace(hash, &op);
  return op.result();
}

Value Builder::make(Code code, const Type& type, Values operands, Shape attributes) {
  if (is_elementwise(code)) {
    // Operations on a repeated scalar are done on the scalar.
    for (Value& operand : operands) {
      const Op* repeat = function.defined_by(operand, Code::broadcast);
      if (repeat != nullptr && function.shape(repeat->operands[0]).empty()) operand = repeat->operands[0];
    }
    Type narrowest{type.dtype, elementwise_type(function, code, operands).shape};
    Value value = fold_elementwise(*this, code, narrowest.dtype, operands);
    if (!value) value = intern(code, narrowest, std::move(operands));
    const Facts& facts = function.facts(value);
    if (facts.min == facts.max) value = constant(type.dtype, {facts.min});
    if (function[value].slice_paths > max_slice_paths) value = intern(Code::convert, function.type(value), {value});
    return function.shape(value) == type.shape ? value : broadcast(value, type.shape);
  }
  Value value = fold_structure(*this, code, type, operands, attributes);
  if (!value) value = intern(code, type, std::move(operands), std::move(attributes));
  const Facts& facts = function.facts(value);
  return is_parameter(code) && facts.min == facts.max ? constant(type.dtype, {facts.min}) : value;
}

Value Builder::apply(Code code, const Values& operands) {
  return make(code, elementwise_type(function, code, operands), operands);
}

Value Builder::apply(Code code, Value a, int64_t b) {
  DType dtype = function.dtype(a);
  return apply(code, {a, constant(dtype, convert({b}, i64, dtype))});
}

Value Builder::move(Code code, Value value, const Shape& shape, Shape attributes) {
  return make(code, {function.dtype(value), shape}, {value}, std::move(attributes));
}

Value Builder::slice(Value value, int axis, int64_t start, int64_t extent) {
  Shape shape = function.shape(value);
  shape[axis] = extent;
  return move(Code::slice, value, shape, {axis, start});
}

Value Builder::along(Value value, int axis, const Shape& shape) {
  if (function.shape(value).empty()) return broadcast(value, shape);
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(reshape(value, line), shape);
}

Value Builder::pack(const Values& parts) {
  int64_t count = 0;
  for (Value part : parts) count += product(function.shape(part));
  return parts.size() == 1 ? parts[0] : make(Code::pack, {function.dtype(parts[0]), {count}}, parts);
}

Value Builder::extract(Value pack, int64_t first, int64_t count) {
  return make(Code::extract, {function.dtype(pack), count == 1 ? Shape{} : Shape{count}}, {pack}, {first});
}

Type elementwise_type(const Function& function, Code code, const Values& operands) {
  Type type{is_comparison(code) ? boolean : function.dtype(operands.back())};
  for (Value operand : operands) {
    if (!function.shape(operand).empty()) type.shape = function.shape(operand);
  }
  return type;
}

Sum split_offset(const Function& function, Value value) {
  if (auto number = function.constant(value)) return {{}, number->bits};
  if (const Op* sum = function.defined_by(value, Code::add)) {
    if (auto number = function.constant(sum->operands[1])) return {sum->operands[0], number->bits};
  }
  return {value};
}

void edit_in_place(Function& function, const std::function<void(Builder&, Op&)>& visit) {
  Builder builder(function, function.body);
  edit_region(builder, function.body, visit);
}

}  // namespace tegula::ir
