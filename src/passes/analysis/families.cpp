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

/// A slice that would need more registers than this along its axis is left to a conversion. Where the axis has many
/// slices, which would take as many conversions, it may need two registers for each.
constexpr int64_t max_sliced_registers = 16;

/// The pairs (operand's axis, result's axis) that a movement or reduction leaves alone, or only shortens.
std::vector<std::pair<int, int>> kept_axes(const Function& function, const Op& op) {
  const Shape &from = function.shape(linked_operand(op)), &to = function.shape(op.result());
  std::vector<std::pair<int, int>> pairs;
  if (op.code == Code::unfold) return pairs;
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
  for (int id = 0; id < function.value_count(); ++id) leaders_.push_back(classes_.find(id));
  walk(function.body, [&](Op& op) { record(op); });
  find_span_limits();
  for (const auto& [leader, family] : families_) all_.push_back(&family);
  std::ranges::sort(all_, {}, [](const Family* family) { return family->members[0].id; });
  for (int number = 0; number < std::ssize(all_); ++number)
    families_.at(leaders_[all_[number]->members[0].id]).number = number;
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
  } else if (op.code == Code::pick) {
    auto pick = op.as<Pick>();
    unite({pick.indices ? pick.indices : pick.tile, op.result()});
  } else if (op.code == Code::reduce) {
    unite(op.operands);
  } else if (is_elementwise(op.code) || is_access(op.code) || op.code == Code::scan || op.code == Code::shuffle ||
             op.code == Code::print || op.code == Code::assembly || op.code == Code::sample) {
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
    if (has_family(function_, value)) families_[leaders_[value.id]].members.push_back(value);
  }
  if (is_access(op.code) && has_family(function_, Access(op).data))
    families_.at(leaders_[Access(op).data.id]).accesses.push_back(&op);
  if (!is_link(function_, op)) return;
  for (Value tile : {linked_operand(op), op.result()}) families_.at(leaders_[tile.id]).links.push_back(&op);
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
  // The source's extent and the start of each slice. Several tiles that are sliced alike count once.
  std::map<int, std::set<std::pair<int64_t, int64_t>>> cuts;
  for (const Op* op : slices) {
    auto [source, axis, start] = op->as<Slice>();
    auto shorter = static_cast<uint64_t>(std::min(function_.shape(source)[axis], function_.shape(op->result())[axis]));
    int64_t& limit = limits.try_emplace(axes.find(slot(op->result(), axis)), INT64_MAX).first->second;
    cuts[axes.find(slot(op->result(), axis))].emplace(function_.shape(source)[axis], start);
    // A slice is free if the pattern of threads repeats at its start, and fits in both the source and the result.
    limit = std::min(limit, power_of_two_in(start, static_cast<int64_t>(std::bit_floor(shorter))));
  }
  for (auto& [leader, family] : families_) {
    const Shape& shape = function_.shape(family.members[0]);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      auto limit = limits.find(family.axis_classes.emplace_back(axes.find(leader * max_rank + axis)));
      // Slices of much longer or of shorter tiles, as in a tree of halves, are no reason to keep this one in a thread.
      auto is_like_it = [&](const auto& cut) { return cut.first >= shape[axis] && cut.first <= 2 * shape[axis]; };
      int64_t count = std::ranges::count_if(cuts[family.axis_classes.back()], is_like_it);
      bool is_worthwhile =
          limit != limits.end() && shape[axis] <= limit->second * std::max(max_sliced_registers, 2 * count);
      family.span_limits.push_back(is_worthwhile ? limit->second : INT64_MAX);
    }
  }
}

void Families::lift_span_limits() {
  for (auto& [leader, family] : families_) std::ranges::fill(family.span_limits, INT64_MAX);
}

}  // namespace tegula::passes
