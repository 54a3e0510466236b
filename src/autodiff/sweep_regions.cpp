// The reverse sweep through branches, loops and `threads`. Each becomes one of its own kind, which replays its body and
// pulls that back. The cotangents of the values that the body takes from outside are its results.
#include <algorithm>

#include "autodiff/sweep.h"
#include "ir/control.h"
#include "support/numbers.h"
#include "tegula/elementwise.h"
#include "tegula/threads.h"

namespace tegula::autodiff {

using namespace ir;

struct Sweep::Unwinding {
  const Op& op;
  /// The places of the active variables among the loop's.
  std::vector<size_t> active;
  Values outer;
  /// For each level, from the outermost: how many iterations lie between its checkpoints.
  std::vector<Tile> spans;
};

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

/// The loop runs backwards, and each iteration needs the variables as they were before it. They are computed again from
/// a checkpoint in registers. With checkpoints at three levels, n iterations cost about 1.5 n^(4/3) replays.
void Sweep::pull_recurrence(const Op& loop) {
  std::vector<Carried> variables = carried_by(loop);
  Unwinding unwinding{loop, {}, activity_.taken_by(loop), {}};
  Values seeds;
  int64_t bytes = 0;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Type& type = forward_.type(variables[i].result);
    bytes += product(type.shape) * size_of(type.dtype);
    if (!activity_.is_active(variables[i].argument) && !activity_.is_active(variables[i].result)) continue;
    unwinding.active.push_back(i);
    // A carried tile's edges cannot change from one iteration to the next, as those of a cotangent may.
    seeds.push_back(trace_.read(take_or_zeros(variables[i].result).fill(0)));
  }
  // Each level holds a copy of the body, so loops inside each other would multiply their sizes.
  bool is_nested = open_recurrences_ > 0 || !find_all(loop.body(), Code::loop).empty();
  const KnownRange& index = forward_.range(index_of(loop));
  bool is_short =
      index.min > -narrow_limit && index.max < narrow_limit && index.max - index.min < 4 * loop.as<Loop>().step;
  int levels = variables.empty() || is_short ? 1 : is_nested ? 2 : 3;
  if (!variables.empty()) {
    remark(loop.where,
           cat("this loop is a recurrence, so its gradient runs backwards. Where that needs the loop's variables, ",
               "it computes them again from ", levels, " checkpoints in registers, of up to ", bytes, " bytes each"));
  }
  Tile count = replay_.count_iterations(loop);
  Tile radix = maximum(ceil(pow(count.to(f32), 1.0 / levels)).to(i64), 1);
  for (Tile span = full({}, 1, i64); std::ssize(unwinding.spans) < levels; span = span * radix)
    unwinding.spans.insert(unwinding.spans.begin(), span);

  ++open_recurrences_;
  summing_into(unwinding.outer, [&](Values cotangents) {
    cotangents.insert(cotangents.end(), seeds.begin(), seeds.end());
    cotangents = unwind(unwinding, 0, replay_[loop.as<Loop>().initial], zeros({}, i64), count, cotangents);
    seeds.assign(cotangents.end() - std::ssize(seeds), cotangents.end());
    return cotangents;
  });
  --open_recurrences_;
  for (size_t i = 0; i < seeds.size(); ++i) add(variables[unwinding.active[i]].initial, trace_.wrap(seeds[i]));
}

/// Pulls back the iterations from `first` up to `last`, given the variables before them. The cotangents are those of
/// the outer values, and then those of the active variables.
Values Sweep::unwind(const Unwinding& loop, int level, const Values& state, const Tile& first, const Tile& last,
                     const Values& cotangents) {
  const Tile& span = loop.spans[level];
  Tile chunks = (last - first + span - 1) / span;
  trace_.move_to(loop.op.where);
  return carrying(trace_.integer(0), trace_.read(chunks), 1, cotangents, [&](Value done, const Values& carried) {
    Tile start = first + (chunks - 1 - trace_.wrap(done)) * span;
    Values checkpoint = replay_.advance(loop.op, state, first, start);
    if (level + 1 < std::ssize(loop.spans))
      return unwind(loop, level + 1, checkpoint, start, minimum(start + span, last), carried);
    replay_.run_iteration(loop.op, start, checkpoint);
    Cotangents yields(state.size());
    for (size_t i = 0; i < loop.active.size(); ++i)
      yields[loop.active[i]] = trace_.wrap(carried[loop.outer.size() + i]);
    Values next = pull_into(loop.op.body(), yields, loop.outer, carried);
    for (size_t place : loop.active)
      next.push_back(trace_.read(take_or_zeros(carried_arguments(loop.op)[place]).fill(0)));
    return next;
  });
}

}  // namespace tegula::autodiff
