// How assignments to tiles inside `range` and `when` become a loop's variables and a branch's results.
#include <algorithm>
#include <array>
#include <utility>

#include "language/promotion.h"
#include "language/trace.h"

namespace tegula::detail {

using ir::Value;

void Trace::declare(Tile& tile) {
  Trace* trace = current();
  if (trace == nullptr) return;
  tile.trace_ = trace->serial_;
  tile.variable_ = static_cast<int>(trace->variables_.size());
  trace->variables_.emplace_back();
}

void Trace::assign(Tile& tile, const Tile& from) {
  Trace* trace = current();
  if (trace == nullptr || from.trace_ != trace->serial_) {
    // Copy the stale handle, so that a later use is refused with the right message.
    tile.trace_ = from.trace_;
    tile.variable_ = from.variable_;
    return;
  }
  if (tile.trace_ != trace->serial_) declare(tile);
  trace->touch(from.variable_);
  trace->touch(tile.variable_);
  trace->variables_[tile.variable_] = trace->variables_[from.variable_];
}

Value Trace::read(const Tile& tile) {
  if (tile.variable_ >= 0 && tile.trace_ != serial_)
    fail_at(where(), "this tile belongs to another trace; a kernel keeps no tile between calls");
  if (tile.variable_ < 0 || !variables_[tile.variable_]) fail_at(where(), "this tile was never given a value");
  check_usable(variables_[tile.variable_]);
  touch(tile.variable_);
  return variables_[tile.variable_];
}

Tile Trace::wrap(Value value) {
  Tile tile;
  variables_[tile.variable_] = value;
  return tile;
}

void Trace::touch(int variable) {
  Value& value = variables_[variable];
  for (Scope& scope : scopes_) {
    if (variable >= scope.first_variable || scope.touched.contains(variable)) continue;
    Value before = is_lost(value) ? Value{} : value;
    // We cannot know yet whether the loop will assign to the variable, so carry it in any case.
    if (before && scope.is_loop) value = carry(before);
    scope.touched[variable] = {before, value, {}};
  }
}

void Trace::open_scope(bool is_loop) {
  scopes_.push_back({is_loop, static_cast<int>(variables_.size()), region_number()});
}

const Trace::Scope& Trace::authors_scope() const {
  return *std::find_if(scopes_.rbegin(), scopes_.rend(), [](const Scope& scope) { return !scope.skips; });
}

Trace::Changes Trace::close_scope() {
  check_unspoilt();
  Changes changes;
  for (auto [variable, touched] : scopes_.back().touched) {
    // A tile that had no value before the region has none that can be used after it.
    touched.last = std::exchange(variables_[variable], touched.before ? touched.before : lost_in_region());
    if (!touched.before) continue;
    check_carried(touched.before, touched.last);
    changes[variable] = touched;
  }
  scopes_.pop_back();
  return changes;
}

Value Trace::open_loop(Value begin, Value end, int64_t step) {
  Value index = begin_loop(begin, end, step);
  open_scope(true);
  return index;
}

void Trace::skip_rest_if(Value condition, bool leaves_loop) {
  if (scopes_.empty() || !authors_scope().is_loop || scopes_.back().region != region_number()) {
    fail_at(where(), leaves_loop ? "break_if" : "continue_if",
            " stands directly in the body of a range or loop_while; join the condition of a when to its own with &&");
  }
  begin_branch(apply(ir::Code::bit_not, {condition}));
  open_scope(false);
  scopes_.back().skips = condition;
  scopes_.back().leaves_loop = leaves_loop;
}

Value Trace::end_iteration() {
  Value has_left;
  while (scopes_.back().skips) {
    bool leaves_loop = scopes_.back().leaves_loop;
    // The body's own tiles have been destroyed by now, so nothing that was assigned to them is carried.
    int first_own = authors_scope().first_variable;
    std::erase_if(scopes_.back().touched, [&](const auto& entry) { return entry.first >= first_own; });
    Changes changes = close_scope();
    // A variable of the trace's own carries the answer out of the branch.
    int flag = static_cast<int>(variables_.size());
    variables_.emplace_back();
    if (has_left || leaves_loop) changes[flag] = {truth(leaves_loop), {}, has_left ? has_left : truth(false)};
    variables_[flag] = has_left || leaves_loop ? truth(leaves_loop) : Value{};
    join_sides(changes, {});
    has_left = variables_[flag];
  }
  return has_left;
}

void Trace::close_loop() {
  Changes changes = close_scope();
  std::vector<NextValue> carried;
  for (const auto& [variable, touched] : changes) carried.push_back({touched.first, touched.last});
  ir::Values results = end_loop(carried);
  auto result = results.begin();
  for (const auto& [variable, touched] : changes) {
    if (touched.last != touched.first) variables_[variable] = *result;
    ++result;
  }
}

void Trace::open_threads() {
  begin_threads();
  open_scope(false);
}

void Trace::close_threads() {
  for (const auto& [variable, touched] : close_scope()) {
    if (touched.last == touched.before) continue;
    fail_at(region_line(), "a tile from before threads() is assigned inside it, where each thread has its own values; ",
            "pass results out through shared() or a tensor");
  }
  end_threads();
}

Trace::Changes Trace::trace_side(const std::function<void()>& body) {
  open_scope(false);
  body();
  return close_scope();
}

ir::Values Trace::join_sides(const Changes& then, const Changes& otherwise, ir::Values from_then,
                             ir::Values from_otherwise) {
  auto given = std::ssize(from_then);
  std::map<int, std::array<Value, 2>> changed;
  for (const Changes* side : {&then, &otherwise}) {
    for (const auto& [variable, touched] : *side) {
      if (touched.last == touched.before) continue;
      auto entry = changed.try_emplace(variable, std::array{touched.before, touched.before}).first;
      entry->second[side == &then ? 0 : 1] = touched.last;
    }
  }
  for (const auto& [variable, values] : changed) {
    from_then.push_back(values.front());
    from_otherwise.push_back(values.back());
  }
  ir::Values results = end_branch(from_then, from_otherwise);
  auto result = results.begin() + given;
  for (const auto& [variable, values] : changed) variables_[variable] = *result++;
  return {results.begin(), results.begin() + given};
}

int Trace::trace_then(Value condition, const std::function<void()>& body) {
  // C++ does not tell `when` whether an `otherwise` follows, so the branch is ended now, and reopened if one does.
  begin_branch(condition);
  last_then_changes_ = trace_side(body);
  join_sides(last_then_changes_, {});
  return ++branch_count_;
}

void Trace::trace_otherwise(int branch, const std::function<void()>& body) {
  if (branch != branch_count_ || !reopen_for_otherwise()) fail_at(where(), "otherwise must follow its when directly");
  Changes then = last_then_changes_;
  for (const auto& [variable, touched] : then) variables_[variable] = touched.before;
  join_sides(then, trace_side(body));
}

void Trace::open_branch(Value condition) {
  begin_branch(condition);
  open_scope(false);
}

void Trace::open_otherwise() {
  Changes then = close_scope();
  begin_otherwise();
  open_scope(false);
  scopes_.back().first_side = then;
}

ir::Values Trace::close_branch(const std::vector<Term>& then, const std::vector<Term>& otherwise) {
  ir::Values from_then, from_otherwise;
  for (size_t i = 0; i < then.size(); ++i) {
    std::vector both{then[i], otherwise[i]};
    auto value_of = [&](const Term& term) {
      return broadcast(*this, converted(*this, term, common_type(*this, both)), common_shape(*this, both));
    };
    from_then.push_back(then[i].value ? then[i].value : add_to_first_side([&] { return value_of(then[i]); }));
    from_otherwise.push_back(otherwise[i].value ? otherwise[i].value : value_of(otherwise[i]));
  }
  Changes first_side = scopes_.back().first_side;
  return join_sides(first_side, close_scope(), from_then, from_otherwise);
}

// Things that C++ can do to a variable, but that a loop or a branch cannot carry.

void Trace::check_unspoilt() const {
  if (mistake_ != nullptr) fail_at(spoilt_region_, mistake_);
}

void Trace::spoil_region(const char* mistake) noexcept {
  if (mistake_ != nullptr || depth() == 0) return;
  mistake_ = mistake;
  spoilt_region_ = region_line();
}

void Trace::destroy(const Tile& tile) noexcept {
  Trace* trace = current();
  if (trace == nullptr || tile.trace_ != trace->serial_ || trace->scopes_.empty()) return;
  if (tile.variable_ >= trace->authors_scope().first_variable) return;
  trace->spoil_region(
      "a tile from before this range or when is destroyed inside it, as when a vector of tiles is replaced or grows; "
      "only assignment to a tile is carried, so assign to the elements one by one");
}

Settled::Settled() {
  if (const Trace* trace = Trace::current()) {
    trace_ = trace->serial();
    regions_before_ = trace->regions_begun();
  }
}

Settled& Settled::operator=(const Settled& other) {
  if (this != &other) note_replacement();
  return *this;
}

Settled::~Settled() { note_replacement(); }

void Settled::note_replacement() const noexcept {
  Trace* trace = Trace::current();
  if (trace == nullptr || trace->serial() != trace_) return;
  if (trace->authors_region_number() <= regions_before_) return;
  trace->spoil_region(
      "a tensor or window from before this range or when is replaced inside it, but only tiles are carried; "
      "keep an index in a tile, and make the view from that");
}

}  // namespace tegula::detail
