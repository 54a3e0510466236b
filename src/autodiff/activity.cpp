#include "autodiff/activity.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// All that `pending` lead to, by way of values that `may_pass`.
template <class Filter>
std::set<Value> reached(const std::multimap<Value, Value>& links, Values pending, const Filter& may_pass) {
  std::set<Value> found;
  while (!pending.empty()) {
    Value value = pending.back();
    pending.pop_back();
    if (!may_pass(value) || !found.insert(value).second) continue;
    for (auto [link, end] = links.equal_range(value); link != end; ++link) pending.push_back(link->second);
  }
  return found;
}

/// Whether the gradient of an operation's result goes to this operand. Integers pass it on among themselves, so that
/// floats which go through their bits are noticed.
bool passes_gradient(const Function& function, const Op& op, size_t operand) {
  DType dtype = function.dtype(op.result());
  if (dtype == boolean || function.type(op.result()).space != Space::registers) return false;
  switch (op.code) {
    case Code::floor:
    case Code::ceil:
    case Code::round: return false;
    case Code::cast: return is_float(dtype) == is_float(function.dtype(op.operands[0]));
    case Code::with_gradient: return operand == 1;
    case Code::with_edges:
    case Code::rescale:
    case Code::pick:
    case Code::shuffle: return operand == 0;
    default: return true;
  }
}

}  // namespace

Activity::Activity(const Function& function, const std::vector<bool>& wanted, const std::vector<bool>& seeded)
    : function_(function) {
  Values inputs, outputs;
  walk(function.body, [&](const Op& op) {
    link(op);
    if (op.code != Code::memory) return;
    if (wanted[op.as<Argument>().argument]) inputs.push_back(op.result());
    if (seeded[op.as<Argument>().argument]) outputs.push_back(op.result());
  });
  std::set<Value> varied = reached(users_, inputs, [](Value /*any*/) { return true; });
  active_ = reached(sources_, outputs, [&](Value value) { return varied.contains(value); });
  walk(function.body, [&](const Op& op) { check_has_rule(op); });
}

void Activity::link(Value from, Value to) {
  users_.emplace(from, to);
  sources_.emplace(to, from);
}

void Activity::link(const Op& op) {
  auto memory = [&] { return memory_of_access(function_, op); };
  switch (op.code) {
    case Code::load_view: return link(memory(), op.result());
    case Code::store_view: return link(op.as<StoreView>().data, memory());
    case Code::atomic_view: link(memory(), op.result()); return link(op.as<AtomicView>().data, memory());
    case Code::loop:
      for (const Carried& variable : carried_by(op)) {
        link(variable.initial, variable.argument);
        link(variable.next, variable.argument);
        link(variable.initial, variable.result);
        link(variable.next, variable.result);
      }
      return;
    case Code::branch:
      for (size_t i = 0; i < op.results.size(); ++i) {
        for (const Region& arm : op.regions) link(arm.yields[i], op.results[i]);
      }
      return;
    default:
      for (size_t i = 0; op.results.size() == 1 && i < op.operands.size(); ++i) {
        if (passes_gradient(function_, op, i)) link(op.operands[i], op.result());
      }
  }
}

void Activity::check_has_rule(const Op& op) const {
  auto refuse = [&](const auto& what) {
    fail_at(op.where, what, " has no derivative; use stop_gradient, or give it one by with_gradient_of");
  };
  if (op.code == Code::declare_ring)
    fail_at(op.where, "a kernel with roles written by hand has no derived gradient; write it with a plain loop");
  if (!op.regions.empty() || !is_active(op)) return;
  if (op.code == Code::bitcast || op.code == Code::shuffle || op.code == Code::sample) refuse(op.code);
  if (op.code == Code::assembly) refuse("ptx");
  if (effect_of(op.code) == Effect::none) return;
  if (!argument_number(function_, memory_of_access(function_, op)))
    fail_at(op.where, "no gradient is derived through shared() or local_array(); write this part with tiles");
  if (op.code != Code::atomic_view) return;
  Atomic kind = op.as<AtomicView>().kind;
  if (kind == Atomic::add && is_active(op.result())) refuse("the result of atomic_add");
  if (kind != Atomic::add && kind != Atomic::exchange && kind != Atomic::store) refuse("this atomic operation");
}

bool Activity::is_active(const Op& op) const {
  if (effect_of(op.code) == Effect::writes) return is_active(memory_of_access(function_, op));
  if (op.code == Code::memory || is_buffer(op.code)) return false;
  return std::ranges::any_of(op.results, [&](Value result) { return is_active(result); }) ||
         std::ranges::any_of(op.regions, [&](const Region& region) {
           return std::ranges::any_of(region.ops, [&](const Op* inner) { return is_active(*inner); });
         });
}

bool Activity::leads_to(const Op& op, size_t operand) const {
  return passes_gradient(function_, op, operand) && is_active(op.operands[operand]);
}

Values Activity::taken_by(const Op& op) const {
  std::set<Value> own, taken;
  auto note_region = [&](const Region& region) {
    own.insert(region.arguments.begin(), region.arguments.end());
    for (const Op* inner : region.ops) own.insert(inner->results.begin(), inner->results.end());
  };
  for (const Region& region : op.regions) {
    note_region(region);
    walk(region, [&](const Op& inner) {
      std::ranges::for_each(inner.regions, note_region);
      if (inner.code == Code::store_view && is_active(inner)) taken.insert(inner.as<StoreView>().data);
      if (inner.code == Code::atomic_view && is_active(inner)) taken.insert(inner.as<AtomicView>().data);
    });
    for (size_t i = 0; i < region.yields.size(); ++i) {
      if (is_active(op.results[i]) || (op.code == Code::loop && is_active(region.arguments[i + 1])))
        taken.insert(region.yields[i]);
    }
  }
  Values arguments = op.code == Code::loop ? carried_arguments(op) : Values{};
  for (Value value : own) {
    if (!is_active(value) || std::ranges::count(arguments, value) > 0) continue;
    for (auto [link, end] = sources_.equal_range(value); link != end; ++link) taken.insert(link->second);
  }
  std::erase_if(taken, [&](Value value) {
    return own.contains(value) || !is_active(value) || function_.type(value).space != Space::registers;
  });
  return {taken.begin(), taken.end()};
}

bool Activity::adds_to(Value start, Value sum, const std::set<Value>& dependents, std::set<Value>& chain) const {
  chain.insert(sum);
  const Op* op = function_[sum].definition;
  if (sum == start || op == nullptr) return sum == start;
  auto goes_on = [&](Value from, Value to) { return adds_to(from, to, dependents, chain); };
  auto place = std::ranges::find(op->results, sum) - op->results.begin();
  switch (op->code) {
    case Code::branch:
      return goes_on(start, op->arm(true).yields[place]) && goes_on(start, op->arm(false).yields[place]);
    case Code::loop: {
      Carried inner = carried_by(*op)[place];
      return goes_on(start, inner.initial) && goes_on(inner.argument, inner.next);
    }
    case Code::add:
    case Code::add_present:
    case Code::subtract: {
      Value a = op->operands.front(), b = op->operands.back();
      if (op->code != Code::subtract && dependents.contains(b)) std::swap(a, b);
      return !dependents.contains(b) && function_.shape(a) == function_.shape(sum) && goes_on(start, a);
    }
    // A sum that is rounded at each step is still a sum.
    case Code::cast: return goes_on(start, op->operands.front());
    default: return false;
  }
}

bool Activity::only_sums(const Op& loop) const {
  std::vector<Carried> variables = carried_by(loop);
  std::erase_if(variables, [&](const Carried& each) { return !is_active(each.argument) && !is_active(each.next); });
  Values arguments;
  for (const Carried& variable : variables) arguments.push_back(variable.argument);
  std::set<Value> dependents = reached(
      users_, arguments, [&](Value value) { return is_active(value) && std::ranges::count(loop.results, value) == 0; });
  std::set<Value> chains;
  for (const Carried& variable : variables) {
    if (!adds_to(variable.argument, variable.next, dependents, chains)) return false;
  }
  return std::ranges::includes(chains, dependents, std::less<>());
}

}  // namespace tegula::autodiff
