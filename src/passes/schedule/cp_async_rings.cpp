// The generic path: all threads copy together, and barriers order the copies and the products.
#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "passes/analysis/backward_slice.h"
#include "passes/analysis/coalesced.h"
#include "passes/schedule/rings.h"

namespace tegula::passes {
namespace {

using namespace ir;

class CpAsyncRings {
 public:
  CpAsyncRings(Function& function, const Stages& stages)
      : function_(function), stages_(stages), contiguity_(analyse_contiguity(function)) {}

  void run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::async_load && stages_.at(&op) == 1) copy_at_once(builder, op);
      if (op.code == Code::loop) return pipeline(builder, op);
      builder.keep(op);
    });
  }

 private:
  /// `from` is the load with the addresses of the iteration that is copied.
  void start_copy(Builder& builder, const Op& load, const AsyncLoad& from, Value buffer, Value slot) {
    SharedFormat format = SharedFormat::of(function_, load.result());
    Distribution distribution = coalesced(AccessPattern::of(function_, load, contiguity_), {function_.body.warps});
    Value start = builder.apply(Code::multiply, slot, format.elements());
    Value tile = builder.define(format.tile_in(buffer, start), format.type());
    builder.append(CopyIn{from.memory, from.offsets, from.mask, tile, distribution.digits()});
  }

  void copy_at_once(Builder& builder, Op& load) {
    Value buffer = add_tile_buffer(builder, SharedFormat::of(function_, load.result()), 1);
    if (!builder.runs_once()) builder.append(Barrier{});
    start_copy(builder, load, load.as<AsyncLoad>(), buffer, builder.integer(0));
    builder.append(Commit{Queue::cp_async});
    builder.append(Wait{Queue::cp_async, 0});
    builder.append(Barrier{});
    become_slot(builder, load, buffer, builder.integer(0));
  }

  void pipeline(Builder& builder, Op& loop) {
    Region& body = loop.body();
    std::vector<Op*> loads;
    std::copy_if(body.ops.begin(), body.ops.end(), std::back_inserter(loads),
                 [](Op* op) { return op->code == Code::async_load; });
    if (loads.empty()) return builder.keep(loop);
    auto bounds = loop.as<Loop>();
    int64_t stages = stages_.at(loads[0]), step = bounds.step;
    Value begin = bounds.begin, end = bounds.end, index = index_of(loop);
    Values buffers;
    for (const Op* load : loads)
      buffers.push_back(add_tile_buffer(builder, SharedFormat::of(function_, load->result()), stages));
    const BackwardSlice slice(function_, body);
    // Every iteration commits a group, even an empty one, so that the waits can count.
    auto start_iteration = [&](Value from, Value iterations_ahead, Value slot) {
      Value distance = builder.apply(Code::multiply, iterations_ahead, step);
      builder.when(builder.apply(Code::less, {distance, builder.apply(Code::subtract, {end, from})}), [&] {
        BackwardSlice later = slice;
        later.assume({index}, {builder.add(from, distance)});
        for (size_t i = 0; i < loads.size(); ++i) {
          OpData shifted = loads[i]->with(later.rebuild(builder, loads[i]->operands));
          start_copy(builder, *loads[i], shifted.as<AsyncLoad>(), buffers[i], slot);
        }
      });
      builder.append(Commit{Queue::cp_async});
    };

    if (!builder.runs_once()) builder.append(Barrier{});
    Loop ahead{builder.integer(0), builder.integer(stages - 1)};
    Region prologue;
    builder.enter(prologue);
    Value iteration = builder.loop_index(ahead);
    start_iteration(begin, iteration, iteration);
    builder.leave();
    builder.append_with_body(ahead, prologue);

    std::vector<Op*> rest = std::exchange(body.ops, {});
    builder.enter(body);
    iteration =
        builder.apply(Code::divide, builder.apply(Code::max, builder.apply(Code::subtract, {index, begin}), 0), step);
    builder.append(Wait{Queue::cp_async, stages - 2});
    builder.append(Barrier{});
    start_iteration(index, builder.integer(stages - 1),
                    builder.apply(Code::remainder, builder.apply(Code::add, iteration, stages - 1), stages));
    for (size_t i = 0; i < loads.size(); ++i)
      become_slot(builder, *loads[i], buffers[i], builder.apply(Code::remainder, iteration, stages));
    builder.leave();
    body.ops.insert(body.ops.end(), rest.begin(), rest.end());
    builder.keep(loop);
  }

  Function& function_;
  const Stages& stages_;
  std::vector<Contiguity> contiguity_;
};

}  // namespace

std::vector<Op*> prefetchable_loads(const Function& function, const Op& loop) {
  if (stop_condition(loop)) return {};
  BackwardSlice slice(function, loop.body());
  std::vector<Op*> loads;
  for (Op* op : loop.body().ops) {
    if (op->code != Code::async_load) continue;
    auto load = op->as<AsyncLoad>();
    if (slice.can_rebuild(load.offsets) && slice.can_rebuild(load.mask)) loads.push_back(op);
  }
  return loads;
}

void pipeline_with_cp_async(Function& function, const Stages& stages) { CpAsyncRings(function, stages).run(); }

}  // namespace tegula::passes
