// The consumers' side of the warpgroup path: when each product is waited for, and each stage given back.
#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/fragments.h"
#include "ir/uses.h"
#include "passes/schedule/tma_ring.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// What a thread needs for addresses, counters and rows' statistics.
constexpr int64_t spare_registers_wanted = 32;

/// Which of a loop's products are still running when an iteration ends.
struct LoopPlan {
  Op* loop = nullptr;
  /// Either all of them, which are waited for one iteration later, or else the last, which is waited for at the first.
  std::vector<Op*> running = {};
  Op* trailing = nullptr;
  /// Whether the first has registers of its own, so that it can start before that wait.
  bool overlaps = false;
  const Op* first = nullptr;
  /// After this one, the last iteration has no more use for the tiles that were loaded before the loop.
  const Op* last_reader = nullptr;
};

class Consumer {
 public:
  Consumer(Builder& builder, const TmaRings& rings, const std::vector<int>& uses, int64_t registers)
      : builder_(builder), function_(builder.function), rings_(rings), uses_(uses), registers_(registers) {}

  void build(const std::vector<Op*>& ops, const LoopPlan& plan) {
    for (Op* op : ops) {
      if (op->code == Code::async_load) continue;
      builder_.where = op->where;
      if (rings_.contains(op)) rings_.at(op).take();
      if (op->code == Code::loop) {
        build_loop(*op);
      } else if (op->code == Code::dot) {
        build_dot(*op, plan);
      } else {
        for (Region& arm : op->regions) rebuild(arm, {});
        builder_.keep(*op);
        release(op, builder_.truth(true));
      }
    }
  }

 private:
  void wait(int64_t pending) { builder_.append(Wait{Queue::wgmma, pending}); }

  void release(const Op* user, Value condition) {
    if (rings_.contains(user)) rings_.at(user).release(condition);
  }

  /// Puts a new value in the place of `value`, which now comes after the wait.
  void settle(Values& owners, Value value) {
    Value running = function_.new_value(function_.type(value));
    function_[running] = function_[value];
    std::replace(owners.begin(), owners.end(), value, running);
    Op& settled = function_.own({RegisterFence{running}, builder_.where, {value}});
    function_[value].definition = &settled;
    builder_.keep(settled);
  }

  bool is_in_a_ring(const Op& dot, int side) const {
    return std::any_of(rings_.begin(), rings_.end(),
                       [&](const auto& ring) { return ring.second.holds(dot.as<Dot>().operand(side)); });
  }

  /// The variable that `dot` gives the next iteration, if nothing else uses its sum.
  std::optional<Carried> variable_of(const Op& loop, const Op& dot) const {
    for (const Carried& each : carried_by(loop)) {
      if (each.next == dot.result() && uses_[each.next.id] == 1) return each;
    }
    return std::nullopt;
  }

  /// Whether the loop does nothing with this product's sum but carry it on.
  bool only_accumulates(const Op& loop, const Op& dot) const {
    std::optional<Carried> sum = variable_of(loop, dot);
    return sum && sum->argument == dot.as<Dot>().accumulator && uses_[sum->argument.id] == 1 && is_in_a_ring(dot, 0) &&
           is_in_a_ring(dot, 1) && (!rings_.contains(&dot) || rings_.at(&dot).stages() > 1);
  }

  bool can_trail(const Op& loop, const Op& first, const Op& last) const {
    std::optional<Carried> sum = variable_of(loop, last);
    const Region& body = loop.body();
    Region head{{}, {body.ops.begin(), std::find(body.ops.begin(), body.ops.end(), &first) + 1}, {}};
    return sum && is_in_a_ring(last, 1) && !is_used_in(head, sum->argument);
  }

  int64_t words(Value tile) const {
    return function_[tile].distribution ? function_.distribution(tile).registers() * size_of(function_.dtype(tile)) / 4
                                        : 0;
  }

  LoopPlan plan_for(Op& loop) const {
    const std::vector<Op*>& ops = loop.body().ops;
    std::vector<Op*> dots = find_all(loop.body(), Code::dot);
    auto is_direct = [&](const Op* dot) { return std::count(ops.begin(), ops.end(), dot) > 0; };
    if (dots.empty() || stop_condition(loop) || !std::all_of(dots.begin(), dots.end(), is_direct)) return {};
    if (std::all_of(dots.begin(), dots.end(), [&](const Op* dot) { return only_accumulates(loop, *dot); }))
      return {&loop, dots};
    LoopPlan plan{.loop = &loop, .first = dots[0]};
    if (dots.size() > 1 && can_trail(loop, *dots[0], *dots.back())) {
      plan.trailing = dots.back();
      plan.overlaps = spare_registers_wanted + words(dots[0]->result()) + words(dots[0]->as<Dot>().a) +
                          words(dots.back()->result()) + words(dots.back()->as<Dot>().a) <=
                      registers_;
    }
    for (const Op* dot : dots) {
      if (rings_.contains(&loop) && rings_.at(&loop).feeds(*dot)) plan.last_reader = dot != dots.back() ? dot : nullptr;
    }
    return plan;
  }

  Value is_later_iteration(const Op& loop) {
    return builder_.apply(Code::less, {loop.as<Loop>().begin, index_of(loop)});
  }

  void build_dot(Op& dot, const LoopPlan& plan) {
    bool follows_trailing = plan.trailing != nullptr && &dot == plan.first;
    if (follows_trailing && !plan.overlaps) wait(0);
    builder_.keep(dot);
    if (!plan.running.empty() || &dot == plan.trailing) return;
    // It is not given back before the start, which that would delay.
    if (follows_trailing && !plan.overlaps) release(plan.trailing, is_later_iteration(*plan.loop));
    wait(0);
    settle(dot.results, dot.result());
    if (follows_trailing) settle(plan.loop->body().arguments, variable_of(*plan.loop, *plan.trailing)->argument);
    if (follows_trailing && plan.overlaps) release(plan.trailing, is_later_iteration(*plan.loop));
    release(&dot, builder_.truth(true));
    if (&dot != plan.last_reader) return;
    auto loop = plan.loop->as<Loop>();
    Value next_index = builder_.apply(Code::add, index_of(*plan.loop), loop.step);
    release(plan.loop, builder_.apply(Code::less_equal, {loop.end, next_index}));
  }

  void rebuild(Region& region, const LoopPlan& plan) {
    std::vector<Op*> ops = std::exchange(region.ops, {});
    builder_.enter(region);
    build(ops, plan);
    if (!plan.running.empty()) wait(std::ssize(plan.running));
    for (const Op* dot : plan.running) release(dot, is_later_iteration(*plan.loop));
    builder_.leave();
  }

  void build_loop(Op& loop) {
    LoopPlan plan = plan_for(loop);
    rebuild(loop.body(), plan);
    builder_.keep(loop);
    Value has_run = builder_.apply(Code::less, {loop.as<Loop>().begin, loop.as<Loop>().end});
    std::vector<Op*> unfinished = plan.trailing != nullptr ? std::vector{plan.trailing} : plan.running;
    if (!unfinished.empty()) wait(0);
    for (const Op* dot : unfinished) release(dot, has_run);
    for (const Op* dot : unfinished) settle(loop.results, variable_of(loop, *dot)->result);
    release(&loop, plan.last_reader != nullptr ? builder_.apply(Code::bit_not, {has_run}) : builder_.truth(true));
  }

  Builder& builder_;
  Function& function_;
  const TmaRings& rings_;
  const std::vector<int>& uses_;
  int64_t registers_;
};

}  // namespace

void consume(Builder& builder, const Region& work, const TmaRings& rings, const std::vector<int>& uses,
             int64_t registers) {
  Consumer(builder, rings, uses, registers).build(work.ops, {});
  // Shared memory must outlive the stores that read it.
  builder.append(Wait{Queue::tma_stores, 0});
}

}  // namespace tegula::passes
