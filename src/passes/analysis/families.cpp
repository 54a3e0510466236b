#include "passes/analysis/families.h"

#include <algorithm>
#include <bit>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "passes/analysis/layout_rules.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A slice that would need more registers than this along its axis is left to a conversion.
constexpr int64_t max_sliced_registers = 16;

/// The pairs (operand's axis, result's axis) that a movement or reduction leaves alone, or only shortens.
std::vector<std::pair<int, int>> kept_axes(const Function& function, const Op& op) {
  const Shape &from = function.shape(linked_operand(op)), &to = function.shape(op.result());
  std::vector<std::pair<int, int>> pairs;
  if (op.code == Code::reshape) {
    for (const AxisGroup& group : reshape_groups(from, to)) {
      if (group.intact()) pairs.emplace_back(group.from[0], group.to[0]);
    }
    return pairs;
  }
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    int source = source_axis(op, axis);
    if (op.code == Code::slice || from[source] == to[axis]) pairs.emplace_back(source, axis);
  }
  return pairs;
}

bool is_link(const Function& function, const Op& op) {
  return (is_movement(op.code) || op.code == Code::reduce) && Families::has_family(function, linked_operand(op)) &&
         Families::has_family(function, op.result());
}

}  // namespace

bool Families::has_family(const Function& function, Value value) {
  return !function[value].recomputable && function.type(value).space == Space::registers;
}

Families::Families(const Function& function) : function_(function), classes_(function.value_count()) {
  walk(function.body, [&](const Op& op) { unite_within(op); });
  walk(function.body, [&](Op& op) { record(op); });
  find_span_limits();
}

void Families::unite(const Values& values) {
  Value first;
  for (Value value : values) {
    if (!has_family(function_, value)) continue;
    if (first) classes_.unite(first.id, value.id);
    first = value;
  }
}

void Families::unite_within(const Op& op) {
  if (op.code == Code::loop) {
    for (const Carried& each : carried_by(op)) unite({each.initial, each.argument, each.next, each.result});
  } else if (op.code == Code::branch) {
    for (size_t i = 0; i < op.results.size(); ++i)
      unite({op.results[i], op.arm(true).yields[i], op.arm(false).yields[i]});
  } else if (op.code == Code::dot) {
    unite({op.as<Dot>().accumulator, op.result()});
  } else if (op.code == Code::reduce) {
    unite(op.operands);
  } else if (is_elementwise(op.code) || is_access(op.code) || op.code == Code::scan || op.code == Code::shuffle ||
             op.code == Code::print || op.code == Code::assembly) {
    Values all = op.operands;
    all.insert(all.end(), op.results.begin(), op.results.end());
    unite(all);
  }
}

void Families::record(Op& op) {
  Values defined = op.results;
  for (const Region& region : op.regions)
    defined.insert(defined.end(), region.arguments.begin(), region.arguments.end());
  for (Value value : defined) {
    if (has_family(function_, value)) families_[classes_.find(value.id)].members.push_back(value);
  }
  if (is_access(op.code) && has_family(function_, Access(op).data)) of(Access(op).data).accesses.push_back(&op);
  if (is_link(function_, op)) {
    of(linked_operand(op)).links.push_back(&op);
    of(op.result()).links.push_back(&op);
  }
}

void Families::find_span_limits() {
  // Layouts spread across links, so a slice limits not only its own axis but every axis that is linked to it.
  UnionFind axes(function_.value_count() * max_rank);
  auto slot = [&](Value tile, int axis) { return classes_.find(tile.id) * max_rank + axis; };
  std::vector<const Op*> slices;
  walk(function_.body, [&](const Op& op) {
    if (!is_link(function_, op)) return;
    for (auto [from, to] : kept_axes(function_, op)) axes.unite(slot(linked_operand(op), from), slot(op.result(), to));
    if (op.code == Code::slice) slices.push_back(&op);
  });
  std::map<int, int64_t> limits;
  for (const Op* op : slices) {
    auto [source, axis, start] = op->as<Slice>();
    auto shorter = static_cast<uint64_t>(std::min(function_.shape(source)[axis], function_.shape(op->result())[axis]));
    int64_t& limit = limits.try_emplace(axes.find(slot(op->result(), axis)), INT64_MAX).first->second;
    // A slice is free if the pattern of threads repeats at its start, and fits in both the source and the result.
    limit = std::min(limit, power_of_two_in(start, static_cast<int64_t>(std::bit_floor(shorter))));
  }
  for (auto& [leader, family] : families_) {
    const Shape& shape = function_.shape(family.members[0]);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      auto limit = limits.find(axes.find(leader * max_rank + axis));
      bool is_worthwhile = limit != limits.end() && shape[axis] <= limit->second * max_sliced_registers;
      family.span_limits.push_back(is_worthwhile ? limit->second : INT64_MAX);
    }
  }
}

std::vector<Families::Family*> Families::all() {
  std::vector<Family*> list;
  list.reserve(families_.size());
  for (auto& [leader, family] : families_) list.push_back(&family);
  std::sort(list.begin(), list.end(), [](const Family* a, const Family* b) { return a->members[0] < b->members[0]; });
  return list;
}

}  // namespace tegula::passes
