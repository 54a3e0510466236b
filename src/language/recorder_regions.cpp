// A recorder's grid, loops, branches and `threads`.
#include <algorithm>

#include "ir/printer.h"
#include "language/recorder.h"

namespace tegula::detail {

using ir::Value;
using ir::Values;

Values Recorder::begin_grid(const ir::Grid& grid) {
  grid_ = &append(grid);
  builder_.enter(grid_->regions.emplace_back(), ir::Code::grid);
  for (Value extent : grid.extents) builder_.grid_index(extent);
  return grid_->body().arguments;
}

int Recorder::fix_block(const char* user) {
  ir::Grid options = grid_ != nullptr ? grid_->as<ir::Grid>() : ir::Grid{};
  if (options.threads == 0)
    fail_at(where(), user, " needs to know the block's size; give it to grid, as in grid(X, {.threads = 256})");
  if (options.blocks > 1) fail_at(where(), user, " belongs to one block, and this kernel runs in clusters");
  function.body.warps = options.threads / warp_size;
  return options.threads;
}

void Recorder::open(ir::OpData owner) {
  constexpr int max_depth = 256;
  if (regions_.size() == max_depth) fail_at(where(), "range and when nest at most ", max_depth, " deep");
  for (Value operand : owner.operands) check_visible(operand);
  last_then_.reset();
  regions_.push_back({std::move(owner), where(), ++regions_begun_});
  builder_.enter(regions_.back().region);
}

Recorder::OpenRegion Recorder::close() {
  builder_.leave();
  OpenRegion closed = std::move(regions_.back());
  regions_.pop_back();
  move_to(closed.where);
  last_then_.reset();
  Escape escape{closed.where, closed.number};
  for (Value argument : closed.region.arguments) escaped_.emplace(argument, escape);
  for (const ir::Op* op : closed.region.ops) {
    for (Value result : op->results) escaped_.emplace(result, escape);
  }
  return closed;
}

void Recorder::check_carried(Value before, Value after) const {
  if (!after) fail_at(region_line(), "a tile is assigned an empty tile inside this range or when");
  check_visible(after);
  if (function.type(before) == function.type(after)) return;
  const ir::Op* definition = function[after].definition;
  fail_at(definition != nullptr ? definition->where : region_line(), "a tile that was ", function.type(before),
          " before the range or when at ", region_line(), " is assigned ", function.type(after),
          " inside it; give it that type and shape from the start, or convert with to()");
}

Value Recorder::lost_in_region() {
  Value lost = function.new_value({boolean});
  escaped_.emplace(lost, Escape{region_line(), region_number()});
  return lost;
}

Value Recorder::begin_loop(Value begin, Value end, int64_t step) {
  ir::Loop loop{.begin = begin, .end = end, .step = step};
  open(loop);
  return builder_.loop_index(loop);
}

Value Recorder::carry(Value initial) {
  Value variable = function.new_value(function.type(initial));
  initial_values_[variable] = initial;
  return variable;
}

Values Recorder::end_loop(const std::vector<NextValue>& variables) {
  auto loop = regions_.back().owner.as<ir::Loop>();
  ir::Region& body = regions_.back().region;
  for (const auto& [variable, next] : variables) {
    check_carried(variable, next);
    loop.initial.push_back(initial_values_.at(variable));
    body.arguments.push_back(variable);
    body.yields.push_back(next);
  }
  OpenRegion closed = close();
  for (Value initial : loop.initial) check_visible(initial);
  return builder_.append_with_body(loop, std::move(closed.region)).results;
}

void Recorder::begin_branch(Value condition) { open(ir::Branch{condition}); }

void Recorder::open_second_side(OpenRegion then) {
  move_to(then.where);
  open(then.owner);
  regions_.back().then = std::move(then.region);
  regions_.back().then_number = then.number;
}

void Recorder::begin_otherwise() { open_second_side(close()); }

Value Recorder::add_to_first_side(const std::function<Value()>& record) {
  std::optional<ir::Region>& first = regions_.back().then;
  if (!first) internal_error("this branch has no second side");
  builder_.leave();
  builder_.enter(*first);
  Value value = record();
  builder_.leave();
  builder_.enter(regions_.back().region);
  return value;
}

Values Recorder::end_branch(const Values& then, const Values& otherwise) {
  ensure(then.size() == otherwise.size(), "a branch's sides give different numbers of values");
  OpenRegion last = close();
  bool has_two_sides = last.then.has_value();
  ir::Region first = last.then.value_or(last.region), second = has_two_sides ? last.region : ir::Region{};
  for (size_t i = 0; i < then.size(); ++i) {
    check_visible(then[i], has_two_sides ? last.then_number : last.number);
    check_visible(otherwise[i], has_two_sides ? last.number : 0);
    if (function.type(then[i]) != function.type(otherwise[i]))
      fail_at(where(), "one side of this branch gives ", function.type(then[i]), ", and the other ",
              function.type(otherwise[i]));
  }
  first.yields = then;
  second.yields = otherwise;
  Values results = builder_.append_branch(last.owner.as<ir::Branch>().condition, first, second).results;
  if (!has_two_sides) last_then_ = std::move(last);
  return results;
}

bool Recorder::reopen_for_otherwise() {
  if (!last_then_) return false;
  // Only constants can have been added since the branch ended, so it is the last branch in the region.
  std::vector<ir::Op*>& ops = builder_.region().ops;
  auto branch = std::find_if(ops.rbegin(), ops.rend(), [](const ir::Op* op) { return op->code == ir::Code::branch; });
  ops.erase(std::next(branch).base());
  open_second_side(std::move(*last_then_));
  return true;
}

Values Recorder::begin_function(const Values& models) {
  open({ir::Code::scan, Values{}});
  for (Value model : models) builder_.argument(function.type(model));
  return regions_.back().region.arguments;
}

ir::Region Recorder::end_function(const Values& results) {
  regions_.back().region.yields = results;
  return close().region;
}

void Recorder::begin_threads() {
  if (in_threads()) fail_at(where(), "threads() cannot be inside threads()");
  fix_block("threads()");
  open(ir::PerThread{});
  first_thread_value_ = function.value_count();
}

void Recorder::go_on_if(Value condition) {
  if (regions_.empty() || regions_.back().owner.code != ir::Code::threads)
    fail_at(where(), "exit_if works only directly inside threads(), not under a range or when");
  last_then_.reset();
  exits_.emplace_back(condition, regions_.back().region.ops.size());
}

void Recorder::end_threads() {
  OpenRegion closed = close();
  first_thread_value_ = -1;
  // What follows each exit moves under a branch, from the last exit back.
  for (std::vector<ir::Op*>& ops = closed.region.ops; !exits_.empty(); exits_.pop_back()) {
    auto [condition, count] = exits_.back();
    ir::Op& branch = function.own({ir::Branch{condition}, closed.where});
    branch.regions.resize(2);
    branch.regions.front().ops.assign(ops.begin() + static_cast<int>(count), ops.end());
    ops.resize(count);
    ops.push_back(&branch);
  }
  builder_.append_with_body(closed.owner, std::move(closed.region));
}

}  // namespace tegula::detail
