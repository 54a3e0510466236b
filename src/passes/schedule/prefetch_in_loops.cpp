#include "passes/schedule/prefetch_in_loops.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "passes/analysis/backward_slice.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Prefetcher {
 public:
  /// `builder` stands just before the loop.
  Prefetcher(Builder& builder, Op& loop, const Op& produce)
      : builder_(builder),
        loop_(loop),
        produce_(produce),
        bounds_(loop.as<Loop>()),
        ring_(produce.as<Produce>().ring),
        stages_(builder.function.definition<RingOfStages>(ring_).stages),
        slice_(builder.function, loop.body()),
        has_wgmma_(
            std::ranges::any_of(find_all(loop.body(), Code::dot), [](const Op* dot) { return is_wgmma(*dot); })) {}

  void run() {
    if (stages_ > 1) build_prologue();
    Region& body = loop_.body();
    std::vector<Op*> rest = std::exchange(body.ops, {});
    builder_.enter(body);
    Value index = index_of(loop_), zero = builder_.integer(0);
    Value iteration = builder_.apply(
        Code::divide, builder_.apply(Code::max, builder_.apply(Code::subtract, {index, bounds_.begin}), 0),
        bounds_.step);
    if (stages_ > 1) {
      await_stage(stages_ - 2);
      start(index, builder_.integer(stages_ - 1),
            builder_.apply(Code::remainder, builder_.apply(Code::add, iteration, stages_ - 1), stages_));
    } else {
      builder_.append(Barrier{});
      start(index, zero, zero);
      await_stage(0);
    }
    for (Op* op : rest) {
      if (op->code == Code::take && op->as<Take>().ring == ring_)
        op->become({Code::remainder, Binary{builder_.cast(iteration, i64), builder_.integer(stages_)}});
      if (op != &produce_) builder_.keep(*op);
    }
    builder_.leave();
  }

 private:
  void build_prologue() {
    // The loop's last run may still be reading the stages.
    if (!builder_.runs_once()) builder_.append(Barrier{});
    Loop ahead{builder_.integer(0), builder_.integer(stages_ - 1)};
    Region prologue;
    builder_.enter(prologue);
    Value iteration = builder_.loop_index(ahead);
    start(bounds_.begin, iteration, iteration);
    builder_.leave();
    builder_.append_with_body(ahead, prologue);
  }

  /// Every iteration commits a group, even an empty one, so that the waits can count.
  void start(Value from, Value iterations_ahead, Value stage) {
    Value distance = builder_.apply(Code::multiply, iterations_ahead, bounds_.step);
    builder_.when(builder_.apply(Code::less, {distance, builder_.apply(Code::subtract, {bounds_.end, from})}), [&] {
      BackwardSlice later = slice_;
      later.assume({index_of(loop_), produce_.body().arguments[0]}, {builder_.add(from, distance), stage});
      later.repeat_all(builder_, produce_.body());
    });
    builder_.where = loop_.where;
    builder_.append(Commit{Queue::cp_async});
  }

  void await_stage(int64_t pending) {
    builder_.append(Wait{Queue::cp_async, pending});
    if (has_wgmma_) builder_.fence(Code::proxy_fence);
    builder_.append(Barrier{});
  }

  Builder& builder_;
  Op& loop_;
  const Op& produce_;
  Loop bounds_;
  Value ring_;
  int64_t stages_;
  BackwardSlice slice_;
  bool has_wgmma_;
};

}  // namespace

void prefetch_in_loops(Function& function) {
  auto is_prefetched = [&](const Op* op) {
    return op->code == Code::produce &&
           function.definition<RingOfStages>(op->as<Produce>().ring).filler == Filler::prefetch;
  };
  if (std::ranges::none_of(find_all(function.body, Code::produce), is_prefetched)) return;
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::loop) {
      auto produce = std::ranges::find_if(op.body().ops, is_prefetched);
      if (produce != op.body().ops.end()) Prefetcher(builder, op, **produce).run();
    }
    if (op.code != Code::ring || op.as<RingOfStages>().filler != Filler::prefetch) builder.keep(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
