// How assignments to tiles inside `range` and `when` become a loop's variables and a branch's results.
#include <algorithm>

#include "ir/printer.h"
#include "language/trace.h"
#include "support/text.h"

namespace tegula::detail {

using ir::Value;

void Trace::check_open() const {
  if (mistake_ != nullptr) fail_at(spoilt_region_, mistake_);
}

void Trace::check_visible(Value value) const {
  auto escaped = escaped_.find(value);
  if (escaped == escaped_.end()) return;
  fail_at(where(), "this uses a value that was made inside the range or when at ", escaped->second,
          " and escapes it; give a tile a value before that line, and assign to it inside");
}

void Trace::touch(int variable) {
  Value& value = variables_[variable];
  for (Frame& frame : frames_) {
    if (variable >= frame.first_variable || frame.touched.contains(variable)) continue;
    Value before = escaped_.contains(value) ? Value{} : value;
    // Whether the loop will assign to it is not known yet, so it gets an argument in any case.
    if (before && !frame.bounds.empty()) value = function.new_value(function.type(before));
    frame.touched[variable] = {before, value, {}};
  }
}

void Trace::open(ir::Values bounds, int64_t step) {
  constexpr int max_depth = 256;
  if (frames_.size() == max_depth) fail_at(where(), "range and when nest at most ", max_depth, " deep");
  last_then_.reset();
  frames_.push_back({std::move(bounds), step, where(), static_cast<int>(variables_.size()), ++regions_opened_});
  builder_.enter(frames_.back().region);
}

void Trace::check_carried(const Frame& frame, const Touched& variable) const {
  if (!variable.last) fail_at(frame.where, "a tile is assigned an empty tile inside this range or when");
  check_visible(variable.last);
  const ir::Type &before = function.type(variable.before), &last = function.type(variable.last);
  if (before == last) return;
  const ir::Op* definition = function[variable.last].definition;
  fail_at(definition != nullptr ? definition->where : frame.where, "a tile that was ", before,
          " before the range or when at ", frame.where, " is assigned ", last,
          " inside it; give it that type and shape from the start, or convert with to()");
}

Trace::Frame Trace::close() {
  check_open();
  builder_.leave();
  Frame frame = std::move(frames_.back());
  frames_.pop_back();
  builder_.where = frame.where;
  last_then_.reset();
  // A tile that had no value before the region has none that can be used after it.
  std::erase_if(frame.touched, [&](const auto& entry) {
    if (entry.second.before) return false;
    escaped_.emplace(variables_[entry.first] = function.new_value({boolean}), frame.where);
    return true;
  });
  for (auto& [variable, touched] : frame.touched) {
    touched.last = std::exchange(variables_[variable], touched.before);
    check_carried(frame, touched);
    if (!frame.bounds.empty()) frame.region.arguments.push_back(touched.first);
  }
  for (Value argument : frame.region.arguments) escaped_.emplace(argument, frame.where);
  for (const ir::Op* op : frame.region.ops) {
    for (Value result : op->results) escaped_.emplace(result, frame.where);
  }
  return frame;
}

Value Trace::open_loop(Value begin, Value end, int64_t step) {
  open({begin, end}, step);
  return builder_.loop_index(begin, end, step);
}

void Trace::close_loop() {
  Frame frame = close();
  ir::Values operands = frame.bounds;
  for (const auto& [variable, touched] : frame.touched) {
    operands.push_back(touched.before);
    frame.region.yields.push_back(touched.last);
  }
  auto result = builder_.append_loop(operands, frame.step, frame.region).results.begin();
  for (const auto& [variable, touched] : frame.touched) {
    if (touched.last != touched.first) variables_[variable] = *result;
    ++result;
  }
}

int Trace::fix_block(const char* user) {
  const ir::Op* grid = find_grid(function);
  if (grid == nullptr || grid->attributes[ir::grid_threads] == 0) {
    fail_at(where(), user, " needs to know the block's size; give it to grid, as in grid(X, {.threads = 256})");
  }
  if (grid->attributes[ir::grid_blocks] > 1)
    fail_at(where(), user, " belongs to one block, and this kernel runs in clusters");
  function.body.warps = static_cast<int>(grid->attributes[ir::grid_threads] / warp_size);
  return function.threads();
}

void Trace::go_on_if(Value condition) {
  if (!in_threads() || frames_.back().number != threads_region_) {
    fail_at(where(), "exit_if works only directly inside threads(), not under a range or when");
  }

  last_then_.reset();
  exits_.emplace_back(condition, frames_.back().region.ops.size());
}

void Trace::open_threads() {
  if (in_threads()) fail_at(where(), "threads() cannot be inside threads()");
  fix_block("threads()");
  open({}, 0);
  first_thread_value_ = function.value_count();
  threads_region_ = regions_opened_;
}

void Trace::close_threads() {
  Frame frame = close();
  first_thread_value_ = -1;
  for (const auto& [variable, touched] : frame.touched) {
    if (touched.last == touched.before) continue;
    fail_at(frame.where, "a tile from before threads() is assigned inside it, where each thread has its own values; ",
            "pass results out through shared() or a tensor");
  }
  for (std::vector<ir::Op*>& ops = frame.region.ops; !exits_.empty(); exits_.pop_back()) {
    auto [condition, count] = exits_.back();
    ir::Region rest{{}, {ops.begin() + static_cast<int>(count), ops.end()}, {}};
    ops.resize(count);
    ops.push_back(&function.own({ir::Code::branch, {condition}, {}, frame.where, {}, {rest, {}}}));
  }
  builder_.append(ir::Code::threads, {}).regions = {frame.region};
}

void Trace::spoil_region(const char* mistake) noexcept {
  if (mistake_ != nullptr || frames_.empty()) return;
  mistake_ = mistake;
  spoilt_region_ = frames_.back().where;
}

void Trace::destroy(const Tile& tile) noexcept {
  Trace* trace = current();
  if (trace == nullptr || tile.trace_ != trace->serial_ || !trace->in_region()) return;
  if (tile.variable_ >= trace->frames_.back().first_variable) return;
  trace->spoil_region(
      "a tile from before this range or when is destroyed inside it, as when a vector of tiles is replaced or grows; "
      "only assignment to a tile is carried, so assign to the elements one by one");
}

Settled::Settled() {
  if (const Trace* trace = Trace::current()) {
    trace_ = trace->serial();
    regions_before_ = trace->regions_opened();
  }
}

Settled& Settled::operator=(const Settled& other) {
  if (this != &other) note_replacement();
  return *this;
}

Settled::~Settled() { note_replacement(); }

void Settled::note_replacement() const noexcept {
  Trace* trace = Trace::current();
  if (trace == nullptr || trace->serial() != trace_ || !trace->in_region_after(regions_before_)) return;
  trace->spoil_region(
      "a tensor or window from before this range or when is replaced inside it, but only tiles are carried; "
      "keep an index in a tile, and make the view from that");
}

Trace::Frame Trace::trace_arm(const std::function<void()>& body) {
  open({}, 0);
  body();
  return close();
}

void Trace::join_arms(Value condition, Frame then, Frame otherwise) {
  std::map<int, std::array<Value, 2>> changed;
  for (const Frame* arm : {&then, &otherwise}) {
    for (const auto& [variable, touched] : arm->touched) {
      if (touched.last == touched.before) continue;
      auto entry = changed.try_emplace(variable, std::array{touched.before, touched.before}).first;
      entry->second[arm == &then ? 0 : 1] = touched.last;
    }
  }
  for (const auto& [variable, values] : changed) {
    then.region.yields.push_back(values[0]);
    otherwise.region.yields.push_back(values[1]);
  }
  builder_.where = then.where;
  auto result = builder_.append_branch(condition, then.region, otherwise.region).results.begin();
  for (const auto& [variable, values] : changed) variables_[variable] = *result++;
}

int Trace::trace_then(Value condition, const std::function<void()>& body) {
  Frame then = trace_arm(body);
  join_arms(condition, then, {{}, 0, then.where, 0});
  last_then_ = std::move(then);
  return ++branch_count_;
}

void Trace::trace_otherwise(int branch, const std::function<void()>& body) {
  if (!last_then_ || branch != branch_count_) fail_at(where(), "otherwise must follow its when directly");
  // Take back the branch that had no second arm, and build it again with one.
  Frame then = *last_then_;
  std::vector<ir::Op*>& ops = builder_.region().ops;
  auto one_armed = std::find_if(ops.rbegin(), ops.rend(), [](ir::Op* op) { return op->code == ir::Code::branch; });
  Value condition = (*one_armed)->operands[0];
  ops.erase(std::next(one_armed).base());
  for (const auto& [variable, touched] : then.touched) variables_[variable] = touched.before;
  join_arms(condition, then, trace_arm(body));
}

}  // namespace tegula::detail
