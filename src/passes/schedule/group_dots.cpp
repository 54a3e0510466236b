#include "passes/schedule/group_dots.h"

#include <algorithm>
#include <utility>

#include "ir/access.h"
#include "ir/fragments.h"
#include "ir/parameters.h"
#include "passes/analysis/registers.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Grouper {
 public:
  Grouper(Function& function, const Target& target)
      : function_(function), inputs_(find_inputs(function)), budget_(tile_registers(function, target)) {}

  void group_in(Region& region) {
    for (Op* op : region.ops) {
      for (Region& inner : op->regions) group_in(inner);
    }
    for (size_t place = 0; place < region.ops.size(); ++place) {
      if (is_wgmma(*region.ops[place])) place = grow_run(region.ops, place);
    }
  }

 private:
  /// Returns the place of the run's last dot.
  size_t grow_run(std::vector<Op*>& ops, size_t start) {
    // A chain of dependent dots would otherwise be searched to its end from each of its dots.
    constexpr int most_refusals = 8;
    std::vector<Op*> run{ops[start]};
    int refusals = 0;
    for (size_t next = start + 1; next < ops.size() && ops[next]->code != Code::loop && refusals < most_refusals;
         ++next) {
      if (!is_wgmma(*ops[next])) continue;
      // A new result would hold its registers throughout the dots that it passes. A running sum has them anyway.
      bool may_move = refusals == 0 || function_[ops[next]->as<Dot>().accumulator].distribution;
      if (!may_move || !try_to_join(ops, run, next)) {
        ++refusals;
      } else {
        // Computing this dot's operands may have freed the registers that a refused one needs.
        next = std::ranges::find(ops, run.back()) - ops.begin();
      }
    }
    for (const Op* dot : std::exchange(short_of_registers_, {}))
      function_.remark(dot->where, "this dot does not run together with the one at ", run.front()->where,
                       ", because the registers do not hold both");
    auto first = std::ranges::find(ops, run.front());
    put_shared_operands_last(first, first + std::ssize(run));
    return first - ops.begin() + run.size() - 1;
  }

  bool can_move(const Op& op) const {
    if (op.code == Code::branch) {
      auto is_movable = [&](const Op* inner) { return can_move(*inner); };
      return std::ranges::all_of(op.arm(true).ops, is_movable) && std::ranges::all_of(op.arm(false).ops, is_movable);
    }
    if (effect_of(op.code) != Effect::reads) return effect_of(op.code) == Effect::none && op.code != Code::dot;
    Value memory = accessed_memory(op);
    return inputs_.contains(memory) || function_.defined_by(memory, Code::async_load) != nullptr;
  }

  bool try_to_join(std::vector<Op*>& ops, std::vector<Op*>& run, size_t place) {
    Op* dot = ops[place];
    auto form = dot->as<Dot>();
    std::set<Value> needed{form.a, form.b};
    // The tensor cores add onto a sum that is still running with no wait.
    if (std::ranges::count(run, function_[form.accumulator].definition) == 0) needed.insert(form.accumulator);
    auto first = std::ranges::find(ops, run.front()), end = ops.begin() + static_cast<int64_t>(place) + 1;
    std::set<const Op*> early;
    for (auto op = end - 1; op-- != first;) {
      if (std::ranges::none_of((*op)->results, [&](Value result) { return needed.contains(result); })) continue;
      if (!can_move(**op)) return false;
      early.insert(*op);
      walk(**op, [&](const Op& inner) {
        needed.insert(inner.operands.begin(), inner.operands.end());
        for (const Region& arm : inner.regions) needed.insert(arm.yields.begin(), arm.yields.end());
      });
    }

    std::vector<Op*> before(first, end);
    auto rank = [&](const Op* op) {
      return early.contains(op) ? 0 : op == dot || std::ranges::count(run, op) > 0 ? 1 : 2;
    };
    std::ranges::stable_sort(first, end, {}, rank);
    std::erase(short_of_registers_, dot);
    if (live_registers(function_, *run.front(), *dot) <= budget_) {
      run.push_back(dot);
      return true;
    }
    std::ranges::copy(before, first);
    short_of_registers_.push_back(dot);
    return false;
  }

  bool is_computed(Value tile) const {
    auto view = function_.match<TransposedTile>(tile);
    return function_.defined_by(view ? view->tile : tile, Code::to_shared) != nullptr;
  }

  /// Such an operand needs every warp's part, so it is the last to be ready.
  void put_shared_operands_last(std::vector<Op*>::iterator first, std::vector<Op*>::iterator end) const {
    auto follows_another = [&](const Op* dot) {
      return std::count(first, end, function_[dot->as<Dot>().accumulator].definition) > 0;
    };
    if (std::any_of(first, end, follows_another)) return;
    std::stable_partition(
        first, end, [&](const Op* dot) { return !is_computed(dot->as<Dot>().a) && !is_computed(dot->as<Dot>().b); });
  }

  Function& function_;
  std::set<Value> inputs_;
  int64_t budget_;
  /// The dots that the current run has refused for that reason.
  std::vector<const Op*> short_of_registers_;
};

}  // namespace

void group_dots(Function& function, const Target& target) {
  if (function.schedule.producer_warps > 0) Grouper(function, target).group_in(function.body);
}

}  // namespace tegula::passes
