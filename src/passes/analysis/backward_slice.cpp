#include "passes/analysis/backward_slice.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/parameters.h"

namespace tegula::passes {

using namespace ir;

BackwardSlice::BackwardSlice(const Function& function, const Region& region) : function_(function) {
  // `region` is a function's body, or a loop's, whose arguments after the index are its variables.
  inside_.insert(region.arguments.begin(), region.arguments.end());
  if (!region.arguments.empty()) not_rebuildable_.insert(region.arguments.begin() + 1, region.arguments.end());
  std::set<Value> inputs = find_inputs(function);
  walk(region, [&](const Op& op) {
    for (const Region& inner : op.regions) inside_.insert(inner.arguments.begin(), inner.arguments.end());
    for (Value variable : op.code == Code::loop ? carried_arguments(op) : Values{}) not_rebuildable_.insert(variable);
    inside_.insert(op.results.begin(), op.results.end());
    if (op.results.empty()) return;
    bool is_repeatable =
        effect_of(op.code) == Effect::none || (op.code == Code::load && inputs.contains(op.as<Load>().memory));
    // Every scalar is marked recomputable, even one that is reduced from a tile in registers. The test of the operands
    // rejects such a scalar, since the tile cannot be rebuilt.
    auto is_known = [&](Value value) { return can_rebuild(value); };
    if (!is_repeatable || !function[op.result()].recomputable ||
        !std::all_of(op.operands.begin(), op.operands.end(), is_known))
      not_rebuildable_.insert(op.results.begin(), op.results.end());
  });
}

bool BackwardSlice::can_rebuild(Value value) const {
  return !not_rebuildable_.contains(value) && function_[value].recomputable;
}

void BackwardSlice::assume(const Values& indices, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) built_[indices[i]] = values[i];
}

Value BackwardSlice::rebuild(Builder& builder, Value value) {
  if (auto found = built_.find(value); found != built_.end()) return found->second;
  if (!inside_.contains(value)) return value;
  const Op& op = *function_[value].definition;
  OpData again = op.with(rebuild(builder, op.operands));
  const Type& type = function_.type(value);
  SourceLine user = std::exchange(builder.where, op.where);
  Value built = op.code == Code::load ? builder.define(again, type) : builder.intern(again, type);
  builder.where = user;
  return built_[value] = built;
}

Values BackwardSlice::rebuild(Builder& builder, const Values& values) {
  Values built;
  for (Value value : values) built.push_back(rebuild(builder, value));
  return built;
}

void BackwardSlice::repeat(Builder& builder, const Op& op, const RegionBuilder& fill) {
  builder.where = op.where;
  OpData again = op;
  if (op.code == Code::loop) again.edit<Loop>([](Loop& loop) { loop.initial.clear(); });
  again.operands = rebuild(builder, again.operands);
  std::vector<Region> regions(op.regions.size());
  for (size_t i = 0; i < regions.size(); ++i) {
    builder.enter(regions[i]);
    if (op.code == Code::loop) builder.loop_index(again.as<Loop>());
    if (op.code == Code::produce) builder.argument({i64});
    for (Value extent : op.code == Code::grid ? again.as<Grid>().extents : Values{}) builder.grid_index(extent);
    BackwardSlice inside = *this;
    inside.assume(op.regions[i].arguments, regions[i].arguments);
    fill(op.regions[i], inside);
    builder.leave();
  }
  builder.where = op.where;
  std::vector<Type> types;
  for (Value result : regions.empty() ? op.results : Values{}) types.push_back(function_.type(result));
  Op& repeated = builder.append(again, types);
  repeated.regions = regions;
  assume(op.results, repeated.results);
}

void BackwardSlice::repeat_all(Builder& builder, const Region& region) {
  for (const Op* op : region.ops)
    repeat(builder, *op, [&](const Region& old, BackwardSlice& inside) { inside.repeat_all(builder, old); });
}

}  // namespace tegula::passes
