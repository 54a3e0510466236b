// The reverse sweep through a loop that must run backwards. Each iteration needs the loop's variables as they were
// before it. They come from a tape, or are computed again from a checkpoint in registers.
#include <algorithm>

#include "autodiff/bytes.h"
#include "autodiff/sweep.h"
#include "ir/control.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {

using namespace ir;
using Spacing = Residual::Spacing;

/// Its functions take and give the cotangents of the outer values, and then those of the active variables.
class Sweep::Unwinding {
 public:
  Unwinding(Sweep& sweep, const Op& loop)
      : outer(sweep.activity_.taken_by(loop)),
        sweep_(sweep),
        replay_(sweep.replay_),
        trace_(sweep.trace_),
        loop_(loop),
        tape_(replay_, sweep.kernel_, loop, sweep.counts_) {
    std::vector<Carried> variables = carried_by(loop);
    for (size_t i = 0; i < variables.size(); ++i) {
      if (sweep.activity_.is_active(variables[i].argument) || sweep.activity_.is_active(variables[i].result))
        active.push_back(i);
    }
    // Each level holds a copy of the body, so loops inside each other would multiply their sizes.
    bool is_nested = sweep.open_recurrences_ > 0 || !find_all(loop.body(), Code::loop).empty();
    const KnownRange& index = sweep.forward_.range(index_of(loop));
    bool is_short =
        index.min > -narrow_limit && index.max < narrow_limit && index.max - index.min < 4 * loop.as<Loop>().step;
    levels_ = variables.empty() || is_short ? 1 : is_nested || tape_.exists() ? 2 : 3;
  }

  Values run(const Values& cotangents) {
    if (!loop_.results.empty()) describe();
    Tile count = tape_.count_iterations();
    if (!tape_.exists()) return recompute(replay_[loop_.as<Loop>().initial], zeros({}, i64), count, cotangents);
    if (tape_.spacing() == Spacing::all) return from_tape(count, cotangents);
    return tape_.spacing() == Spacing::even ? from_spaced_tape(count, cotangents) : from_short_tape(count, cotangents);
  }

  const Values outer;
  /// The places of the active variables among the loop's.
  std::vector<size_t> active;

 private:
  /// Calls `body` for each number below `count`, from the last to the first.
  Values backwards(const Tile& count, const Values& cotangents,
                   const std::function<Values(const Tile&, const Values&)>& body) {
    trace_.move_to(loop_.where);
    return carrying(trace_.integer(0), trace_.read(count), 1, cotangents,
                    [&](Value done, const Values& carried) { return body(count - 1 - trace_.wrap(done), carried); });
  }

  Values from_tape(const Tile& count, const Values& cotangents) {
    return backwards(count, cotangents, [&](const Tile& iteration, const Values& carried) {
      return pull_iteration(iteration, tape_.state(iteration, iteration), carried);
    });
  }

  Values from_spaced_tape(const Tile& count, const Values& cotangents) {
    Tile gap = maximum(ceil_div(count, tape_.slots()), 1);
    return backwards(ceil_div(count, gap), cotangents, [&](const Tile& slot, const Values& carried) {
      Tile first = slot * gap;
      return recompute(tape_.state(slot, first), first, minimum(first + gap, count), carried);
    });
  }

  /// The iterations past the tape's end start from a checkpoint in registers, which starts from the last slot.
  Values from_short_tape(const Tile& count, const Values& cotangents) {
    Values initial = replay_[loop_.as<Loop>().initial];
    auto size = std::ssize(initial);
    Values carried =
        backwards(count, concatenated(cotangents, initial), [&](const Tile& iteration, const Values& before) {
          Values checkpoint(before.end() - size, before.end());
          Tile slot = minimum(iteration, tape_.slots() - 1);
          Values saved = tape_.state(slot, slot);
          trace_.begin_branch(trace_.read(iteration > slot));
          Tile span = ceil(sqrt((count - slot).to(f32))).to(i64), start = iteration - (iteration - slot) % span;
          trace_.begin_branch(trace_.read((iteration == count - 1) | (iteration == start + span - 1)));
          Values fresh = replay_.advance(loop_, saved, slot, start);
          trace_.begin_otherwise();
          fresh = trace_.end_branch(fresh, checkpoint);
          Values computed = concatenated(replay_.advance(loop_, fresh, start, iteration), fresh);
          trace_.begin_otherwise();
          Values both = trace_.end_branch(computed, concatenated(saved, checkpoint));
          Values next = pull_iteration(iteration, {both.begin(), both.begin() + size}, before);
          return concatenated(next, {both.begin() + size, both.end()});
        });
    return {carried.begin(), carried.end() - size};
  }

  static Values concatenated(Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  /// Pulls back the iterations from `first` up to `last`, given the variables before them. With checkpoints at L
  /// levels, n iterations cost about L n^(1 + 1/L) / 2 replays.
  Values recompute(const Values& state, const Tile& first, const Tile& last, const Values& cotangents) {
    Tile radix = maximum(ceil(pow((last - first).to(f32), 1.0 / levels_)).to(i64), 1);
    std::vector<Tile> spans{full({}, 1, i64)};
    while (std::ssize(spans) < levels_) spans.push_back(spans.back() * radix);
    return by_chunks(spans, state, first, last, cotangents);
  }

  /// The last of `spans` is the length of the chunks at this level.
  Values by_chunks(std::span<const Tile> spans, const Values& state, const Tile& first, const Tile& last,
                   const Values& cotangents) {
    const Tile& span = spans.back();
    return backwards((last - first + span - 1) / span, cotangents, [&](const Tile& chunk, const Values& carried) {
      Tile start = first + chunk * span;
      Values checkpoint = replay_.advance(loop_, state, first, start);
      if (spans.size() == 1) return pull_iteration(start, checkpoint, carried);
      return by_chunks(spans.first(spans.size() - 1), checkpoint, start, minimum(start + span, last), carried);
    });
  }

  Values pull_iteration(const Tile& iteration, const Values& state, const Values& cotangents) {
    replay_.run_iteration(loop_, iteration, state);
    Cotangents yields(state.size());
    for (size_t i = 0; i < active.size(); ++i) yields[active[i]] = trace_.wrap(cotangents[outer.size() + i]);
    Values next = sweep_.pull_into(loop_.body(), yields, outer, cotangents);
    for (size_t place : active)
      next.push_back(trace_.read(sweep_.take_or_zeros(carried_arguments(loop_)[place]).fill(0)));
    return next;
  }

  void describe() const {
    int64_t bytes = 0;
    for (Value result : loop_.results) bytes += bytes_of(sweep_.forward_.type(result));
    std::string slots = tape_.spacing() == Spacing::all     ? "each iteration"
                        : tape_.spacing() == Spacing::first ? cat("each of the first ", tape_.slots(), " iterations")
                                                            : cat("each of ", tape_.slots(), " checkpoints");
    std::string how = !tape_.exists() ? cat("Where that needs the loop's variables, it computes them again from ",
                                            levels_, " checkpoints in registers, of up to ", bytes, " bytes each")
                      : tape_.slot_bytes() == 0
                          ? "It needs no tape"
                          : cat("Each block saves a tape of ", tape_.slot_bytes(), " bytes for ", slots);
    remark(loop_.where, "this loop is a recurrence, so its gradient runs backwards. " + how + advice());
  }

  const char* advice() const {
    const Region& body = loop_.body();
    if (!find_all(body, Code::rescale).empty()) {
      return ". An OnlineSoftmax needs no recurrence if its loop stores nothing, cannot end early, and does not look "
             "at its sums";
    }
    auto is_maximum = [](const Op* op) { return op->as<Reduce>().combiner == Code::max; };
    bool has_powers = !find_all(body, Code::exp).empty() || !find_all(body, Code::exp2).empty();
    bool is_like_softmax = has_powers && std::ranges::any_of(find_all(body, Code::reduce), is_maximum);
    return is_like_softmax ? ". If it is a running softmax, an OnlineSoftmax has a much faster gradient" : "";
  }

  Sweep& sweep_;
  Replay& replay_;
  detail::Trace& trace_;
  const Op& loop_;
  Tape tape_;
  int levels_;
};

void Sweep::pull_recurrence(const Op& loop) {
  Unwinding unwinding(*this, loop);
  Values seeds;
  // A carried tile's edges cannot change from one iteration to the next, as those of a cotangent may.
  for (size_t place : unwinding.active) seeds.push_back(trace_.read(take_or_zeros(loop.results[place]).fill(0)));
  ++open_recurrences_;
  summing_into(unwinding.outer, [&](Values cotangents) {
    cotangents.insert(cotangents.end(), seeds.begin(), seeds.end());
    cotangents = unwinding.run(cotangents);
    seeds.assign(cotangents.end() - std::ssize(seeds), cotangents.end());
    return cotangents;
  });
  --open_recurrences_;
  for (size_t i = 0; i < seeds.size(); ++i) add(loop.as<Loop>().initial[unwinding.active[i]], trace_.wrap(seeds[i]));
}

}  // namespace tegula::autodiff
