#include "ir/builder.h"

#include <algorithm>

#include "ir/fold.h"
#include "ir/movement.h"
#include "ir/ranges.h"
#include "support/numbers.h"

namespace tegula::ir {
namespace {

/// Adding two slices of a tile doubles the work of recomputing one element, so a chain of such steps grows
/// exponentially. Past this many paths, the tile is held in registers instead.
constexpr int max_slice_paths = 16;

/// Hashes only the integer attributes. That tells constants apart, and operations rarely differ in the others alone.
size_t hash_of(const OpData& data, const Type& type) {
  auto hash = static_cast<size_t>(data.code) * 16 + static_cast<size_t>(type.dtype);
  auto mix = [&](int64_t part) { hash = (hash ^ static_cast<size_t>(part)) * 0x9e3779b97f4a7c15 + (hash >> 29); };
  for (Value operand : data.operands) mix(operand.id);
  for (const Attribute& attribute : data.attributes) {
    if (const auto* integer = std::get_if<int64_t>(&attribute)) mix(*integer);
  }
  return hash;
}

void edit_region(Builder& builder, Region& region, const std::function<void(Builder&, Op&)>& visit) {
  std::vector<Op*> ops;
  ops.swap(region.ops);
  for (Op* op : ops) {
    for (Region& inner : op->regions) {
      builder.enter(inner, op->code);
      edit_region(builder, inner, visit);
      builder.leave();
    }
    builder.where = op->where;
    visit(builder, *op);
  }
}

}  // namespace

void Builder::enter(Region& region, Code owner) {
  if (owner == Code::grid && depth() == 0) outermost_ = 1;
  scopes_.push_back({&region, {}});
}

void Builder::leave() {
  scopes_.pop_back();
  outermost_ = std::min(outermost_, depth());
}

Value Builder::new_value(const Type& type, int depth) {
  Value value = function.new_value(type);
  depths_.resize(function.value_count());
  depths_[value.id] = depth;
  return value;
}

Value Builder::argument(const Type& type) { return region().arguments.emplace_back(new_value(type, depth())); }

Value Builder::loop_index(const Loop& loop) {
  Value index = argument(function.type(loop.begin));
  function[index].range = range_of_index(function, function.range(loop.begin), loop.end, loop.step);
  return index;
}

Value Builder::grid_index(Value extent) {
  Value index = argument({i64});
  function[index].range = range_of_index(function, range_of_constant(0), extent, 1);
  return index;
}

bool Builder::is_recomputable(const OpData& data) const {
  bool moves = is_movement(data.code) && data.code != Code::convert;
  if (data.code != Code::iota && data.code != Code::lookup && !is_elementwise(data.code) && !moves) return false;
  return std::all_of(data.operands.begin(), data.operands.end(),
                     [&](Value value) { return function[value].recomputable; });
}

Op& Builder::append_at(int depth, OpData data, const std::vector<Type>& results) {
  Op& owned = function.own({std::move(data), where});
  for (const Type& type : results) {
    Value result = owned.results.emplace_back(new_value(type, depth));
    ValueInfo& info = function[result];
    info.definition = &owned;
    info.range = range_of_result(function, owned, result);
    info.recomputable = info.recomputable || is_recomputable(owned);
    if (!info.recomputable || type.shape.empty()) continue;
    for (Value operand : owned.operands)
      info.slice_paths = std::min(info.slice_paths + function[operand].slice_paths, 2 * max_slice_paths);
    if (owned.code == Code::slice) info.slice_paths = std::max(info.slice_paths, 1);
  }
  scopes_[depth].region->ops.push_back(&owned);
  return owned;
}

Op& Builder::append(OpData data, const std::vector<Type>& results) {
  return append_at(depth(), std::move(data), results);
}

Value Builder::define(OpData data, DType dtype, const Distribution& layout) {
  Value tile = define(std::move(data), {dtype, layout.shape()});
  function[tile].distribution = layout;
  return tile;
}

int Builder::depth_of_operands(const OpData& data) const {
  int deepest = outermost_;
  for (Value operand : data.operands) deepest = std::max(deepest, depth(operand));
  return deepest;
}

Value Builder::define_hoisted(OpData data, const Type& type, int limit) {
  int place = std::max(depth_of_operands(data), limit);
  return append_at(place, std::move(data), {type}).result();
}

void Builder::redefine(Value result, OpData data) {
  Op& op = function.own({std::move(data), where, {result}});
  function[result].definition = &op;
  keep(op);
}

std::vector<Type> Builder::types_of(const Values& values) const {
  std::vector<Type> types;
  for (Value value : values) types.push_back(function.type(value));
  return types;
}

Op& Builder::append_with_body(OpData data, Region body) {
  Op& op = append(std::move(data), types_of(body.yields));
  op.regions = {std::move(body)};
  return op;
}

Op& Builder::append_branch(Value condition, Region then, Region otherwise) {
  Op& op = append(Branch{condition}, types_of(then.yields));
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

void Builder::when(Value condition, const std::function<void()>& build) {
  branch(condition, [&](bool taken) {
    if (taken) build();
    return Values{};
  });
}

Value Builder::intern(OpData data, const Type& type) {
  size_t hash = hash_of(data, type);
  for (const Scope& scope : scopes_) {
    for (auto [entry, end] = scope.pure_ops.equal_range(hash); entry != end; ++entry) {
      const Op& op = *entry->second;
      if (static_cast<const OpData&>(op) == data && function.type(op.result()) == type) return op.result();
    }
  }
  bool is_mask = type.dtype == boolean && (is_elementwise(data.code) || is_movement(data.code));
  bool moves_out = hoists_all || (hoists && (is_mask || is_recomputable(data)));
  int place = moves_out ? std::max(depth_of_operands(data), least_depth) : depth();
  if (data.operands.empty()) place = outermost_;
  const Op& op = append_at(place, std::move(data), {type});
  scopes_[place].pure_ops.emplace(hash, &op);
  return op.result();
}

Value Builder::make(OpData data, const Type& type) {
  Code code = data.code;
  if (is_elementwise(code)) {
    // Operations on a repeated scalar are done on the scalar.
    for (Value& operand : data.operands) {
      std::optional<Broadcast> repeat = function.match<Broadcast>(operand);
      if (repeat && function.shape(repeat->source).empty()) operand = repeat->source;
    }
    Type narrowest{type.dtype, elementwise_type(function, code, data.operands).shape};
    Value value = fold_elementwise(*this, data, narrowest.dtype);
    if (!value) value = intern(std::move(data), narrowest);
    const KnownRange& range = function.range(value);
    if (range.min == range.max) value = constant(type.dtype, {range.min});
    if (function[value].slice_paths > max_slice_paths) value = intern(Convert{value}, function.type(value));
    return function.shape(value) == type.shape ? value : broadcast(value, type.shape);
  }
  Value value = fold_structure(*this, data, type);
  if (!value) value = intern(std::move(data), type);
  const KnownRange& range = function.range(value);
  return is_parameter(code) && range.min == range.max ? constant(type.dtype, {range.min}) : value;
}

Value Builder::apply(Code code, const Values& operands) {
  return make({code, operands}, elementwise_type(function, code, operands));
}

Value Builder::apply(Code code, Value a, int64_t b) {
  DType dtype = function.dtype(a);
  return apply(code, {a, constant(dtype, convert({b}, i64, dtype))});
}

Value Builder::move(OpData movement, const Shape& shape) {
  DType dtype = function.dtype(source_of(movement));
  return make(std::move(movement), {dtype, shape});
}

Value Builder::slice(Value value, int axis, int64_t start, int64_t extent) {
  Shape shape = function.shape(value);
  shape[axis] = extent;
  return move(Slice{value, axis, start}, shape);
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
  return parts.size() == 1 ? parts[0] : make(Pack{parts}, {function.dtype(parts[0]), {count}});
}

Value Builder::extract(Value pack, int64_t first, int64_t count) {
  return make(Extract{pack, first}, {function.dtype(pack), count == 1 ? Shape{} : Shape{count}});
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
  if (auto sum = function.match<Binary>(value, Code::add)) {
    if (auto number = function.constant(sum->b)) return {sum->a, number->bits};
  }
  return {value};
}

void edit_in_place(Function& function, const std::function<void(Builder&, Op&)>& visit) {
  Builder builder(function, function.body);
  edit_region(builder, function.body, visit);
}

}  // namespace tegula::ir
