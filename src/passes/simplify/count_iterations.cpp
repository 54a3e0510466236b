#include "passes/simplify/count_iterations.h"

#include <algorithm>

#include "ir/control.h"
#include "ir/linear.h"
#include "ir/rewriter.h"
#include "ir/uses.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// One term of a while loop's condition, which holds if `scale * counter + rest < 0`.
struct CounterBound {
  Value term;
  Carried counter;
  int64_t step, scale;
  Linear rest;
};

void add_conjuncts(const Function& function, Value condition, Values& terms) {
  std::optional<Binary> both = function.match<Binary>(condition, Code::bit_and);
  if (!both) return terms.push_back(condition);
  add_conjuncts(function, both->a, terms);
  add_conjuncts(function, both->b, terms);
}

/// The sum that is negative exactly where `term` holds, or with `is_negated` where it fails. Empty unless it compares
/// two i64s.
std::optional<Linear> as_inequality(const Function& function, Value term, bool is_negated) {
  std::optional<Unary> negation = function.match<Unary>(term, Code::bit_not);
  std::optional<Binary> less = function.match<Binary>(negation ? negation->x : term, Code::less);
  if (!less || function.dtype(less->a) != i64) return std::nullopt;
  if (negation.has_value() == is_negated) return linear_difference(function, less->a, less->b);
  Linear sum = linear_difference(function, less->b, less->a);
  --sum.constant;
  return sum;
}

/// Whether the sums and quotients that the new range takes stay far from overflow.
bool stays_small(const Function& function, Value value, int64_t factor) {
  int64_t limit = 2 * wide_limit / std::abs(factor);
  return function.range(value).min >= -limit && function.range(value).max <= limit;
}

std::optional<CounterBound> find_bound(const Function& function, const Op& loop) {
  Value stop = stop_condition(loop);
  if (!stop || function.constant(loop.as<Loop>().end) != Number{endless}) return std::nullopt;
  std::optional<Unary> goes_on = function.match<Unary>(stop, Code::bit_not);
  Values terms;
  if (goes_on) add_conjuncts(function, goes_on->x, terms);
  // The builder has folded the double negation of `!(a <= b)`.
  if (!goes_on) terms.push_back(stop);
  std::set<Value> inside = values_defined_in(loop.body());
  for (Value term : terms) {
    std::optional<Linear> sum = as_inequality(function, term, !goes_on);
    for (const Carried& counter : sum ? carried_by(loop) : std::vector<Carried>{}) {
      auto [base, step] = split_offset(function, counter.next);
      Linear rest = *sum;
      auto scale = rest.terms.extract(counter.argument);
      if (scale.empty() || scale.mapped() < 0 || base != counter.argument || step <= 0 || step >= narrow_limit)
        continue;
      bool is_invariant = std::ranges::all_of(rest.terms, [&](auto each) {
        return !inside.contains(each.first) && stays_small(function, each.first, each.second);
      });
      if (is_invariant && rest.terms.size() <= 8 && stays_small(function, counter.initial, scale.mapped()))
        return CounterBound{term, counter, step, scale.mapped(), rest};
    }
  }
  return std::nullopt;
}

class IterationCounter : public Rewriter {
 public:
  IterationCounter(const Function& function, std::map<const Op*, CounterBound> bounds)
      : Rewriter(function), bounds_(std::move(bounds)) {}

 private:
  void rewrite(const Op& op) override {
    if (bounds_.contains(&op)) return rewrite_counted(op, bounds_.at(&op));
    if (op.code != Code::last_iteration || !counted_.contains(&op)) return Rewriter::rewrite(op);
    Value goes_on = builder.truth(true);
    for (Value term : counted_.at(&op)) goes_on = builder.both(goes_on, mapped(term));
    if (!output.constant(goes_on) || output.constant(goes_on) == Number{})
      builder.append(LastIteration{builder.apply(Code::bit_not, {goes_on})});
  }

  /// The iteration after the one with counter k runs if scale * k < -rest. The first one runs in any case.
  Value end_of(const CounterBound& bound, Value begin) {
    Value room = builder.integer(-bound.rest.constant);
    for (auto [value, factor] : bound.rest.terms)
      room = builder.add(room, builder.apply(Code::multiply, mapped(value), -factor));
    // Counted from `begin`, so that the division, which truncates, sees nothing negative.
    room = builder.apply(Code::max,
                         builder.apply(Code::subtract, {room, builder.apply(Code::multiply, begin, bound.scale)}), 0);
    Value length = builder.apply(Code::divide, builder.apply(Code::add, room, bound.scale - 1), bound.scale);
    return builder.add(begin, builder.apply(Code::add, length, bound.step));
  }

  void rewrite_counted(const Op& op, const CounterBound& bound) {
    Values& others = counted_[*std::ranges::find(op.body().ops, Code::last_iteration, &Op::code)];
    if (auto goes_on = source.match<Unary>(stop_condition(op), Code::bit_not))
      add_conjuncts(source, goes_on->x, others);
    std::erase(others, bound.term);

    Value begin = mapped(bound.counter.initial);
    Loop loop{begin, end_of(bound, begin), mapped(op.as<Loop>().initial), bound.step};
    Region body;
    builder.enter(body);
    Value index = builder.loop_index(loop);
    for (Value argument : carried_arguments(op)) map(argument, builder.argument(source.type(argument)));
    // The counter is still carried, for its last value. That costs nothing if the result is unused.
    map(bound.counter.argument, index);
    rewrite_ops(op.body());
    body.yields = mapped(op.body().yields);
    builder.leave();
    map(op.results, builder.append_with_body(loop, body).results);
  }

  std::map<const Op*, CounterBound> bounds_;
  /// For the `last_iteration` of each such loop: the terms of its condition that remain.
  std::map<const Op*, Values> counted_;
};

}  // namespace

void count_iterations(Function& function) {
  std::map<const Op*, CounterBound> bounds;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    if (auto bound = find_bound(function, *loop); bound && !is_used_in(loop->body(), index_of(*loop)))
      bounds.emplace(loop, *bound);
  }
  if (!bounds.empty()) function = IterationCounter(function, std::move(bounds)).run();
}

}  // namespace tegula::passes
