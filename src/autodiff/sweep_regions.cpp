// The reverse sweep through branches, loops and `threads`. Each becomes one of its own kind, which replays its body and
// pulls that back. The cotangents of the values that the body takes from outside are its results.
#include <algorithm>

#include "autodiff/sweep.h"
#include "ir/control.h"
#include "tegula/threads.h"

namespace tegula::autodiff {

using namespace ir;

void Sweep::summing_into(const Values& outer, const std::function<Values(const Values&)>& build) {
  Values starts;
  std::map<Value, Sum> before;
  for (Value value : outer) {
    // With the value's own edges from the start, a sum of dots needs no mask between its terms.
    starts.push_back(trace_.read(with_edges_of(zeros_for(value), replay_.tile(value))));
    before.insert(sums_.extract(value));
  }
  Values totals = build(starts);
  sums_.merge(before);
  for (size_t i = 0; i < outer.size(); ++i) add(outer[i], trace_.wrap(totals[i]));
}

Values Sweep::pull_into(const Region& region, const Cotangents& yields, const Values& outer, const Values& totals) {
  for (size_t i = 0; i < outer.size(); ++i) sums_[outer[i]].whole = trace_.wrap(totals[i]);
  for (size_t i = 0; i < yields.size(); ++i) {
    if (const std::optional<Tile>& cotangent = yields[i]) add(region.yields[i], *cotangent);
  }
  pull(region);
  Values sums;
  for (Value value : outer) sums.push_back(trace_.read(take_or_zeros(value)));
  return sums;
}

void Sweep::pull_branch(const Op& op) {
  Cotangents results;
  for (Value result : op.results) results.push_back(take(result));
  Values outer = activity_.taken_by(op);
  summing_into(outer, [&](const Values& starts) {
    auto pull_arm = [&](bool taken) {
      replay_.run(op.arm(taken));
      return pull_into(op.arm(taken), results, outer, starts);
    };
    trace_.begin_branch(replay_[op.as<Branch>().condition]);
    Values then = pull_arm(true);
    trace_.begin_otherwise();
    return trace_.end_branch(then, pull_arm(false));
  });
}

/// The threads can take only scalars from outside. Each leaves its share of those cotangents in shared memory.
void Sweep::pull_threads(const Op& op) {
  Values outer = activity_.taken_by(op);
  summing_into(outer, [&](const Values& starts) {
    int64_t threads = trace_.fix_block("threads()");
    std::vector<Tensor> shares;
    for (Value start : starts) shares.push_back(shared({threads}, trace_.function.dtype(start)));
    trace_.begin_threads();
    Tile thread = trace_.wrap(trace_.emit({Code::thread_index, Index{}}, {i64}));
    replay_.run(op.body());
    Values own = pull_into(op.body(), {}, outer, starts), sums;
    for (size_t i = 0; i < own.size(); ++i) store(shares[i].at(thread), trace_.wrap(own[i]).fill(0));
    trace_.end_threads();
    for (const Tensor& each : shares) sums.push_back(trace_.read(sum(load(whole(each)))));
    return sums;
  });
}

void Sweep::pull_loop(const Op& op) {
  bool needs_order = false;
  walk(op.body(), [&](const Op& inner) {
    bool is_access = inner.code == Code::load_view || effect_of(inner.code) == Effect::writes;
    needs_order = needs_order || (is_access && activity_.is_active(inner) && adjoints_.needs_order(inner));
  });
  if (needs_order || !activity_.only_sums(op)) return pull_recurrence(op);
  pull_sums(op);
}

/// Every term of a sum has the sum's own cotangent. So the loop runs forwards again, and needs no checkpoints.
void Sweep::pull_sums(const Op& loop) {
  Cotangents results;
  for (Value result : loop.results) results.push_back(take(result));
  Values outer = activity_.taken_by(loop);
  summing_into(outer, [&](const Values& starts) {
    Values all = replay_.run_loop(loop, starts, [&](const Values& totals) {
      Values next = pull_into(loop.body(), results, outer, totals);
      for (Value argument : carried_arguments(loop)) sums_.erase(argument);
      return next;
    });
    return Values(all.end() - std::ssize(starts), all.end());
  });
  for (size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<Tile>& cotangent = results[i]) add(loop.as<Loop>().initial[i], *cotangent);
  }
}

}  // namespace tegula::autodiff
