#include "passes/schedule/lower_rings.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/fragments.h"
#include "passes/analysis/shared_packing.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

class RingLowering {
 public:
  /// Initialises the mbarriers, and declares the counters.
  RingLowering(Builder& builder, const RingOfStages& ring, bool needs_proxy_fence)
      : builder_(builder),
        function_(builder.function),
        ring_(ring),
        needs_proxy_fence_(needs_proxy_fence),
        blocks_(ring.filler == Filler::producers ? function_.cluster_size() : 1) {
    builder.when(builder.apply(Code::equal, builder.index(Code::thread_index), 0), [&] {
      auto fillers = static_cast<int>(ceil_div(ring.threads, warp_size));
      int emptiers = ring.is_sent ? 1 : function_.body.warps * blocks_;
      for (int64_t i = 0; i < 2 * ring.stages; ++i)
        builder.append(MbarrierInit{ring.mbarriers, builder.integer(i), builder.truth(true),
                                    i < ring.stages ? fillers : emptiers});
    });
    for (Value* counter : {&filled_, &taken_, &released_}) *counter = builder.define({Code::counter, Index{}}, {i32});
  }

  void produce(const Op& op) {
    Value stage = op.body().arguments[0], phase = step(filled_, stage);
    // A fresh mbarrier counts as having finished the phase before its first, so the first round does not wait.
    builder_.append(MbarrierWait{ring_.mbarriers, empty(stage), builder_.apply(Code::bit_xor, phase, 1)});
    bool is_alone = ring_.threads == 1;
    if (is_alone)
      builder_.append(MbarrierArrive{
          .buffer = ring_.mbarriers, .index = stage, .predicate = builder_.truth(true), .bytes = bytes_of(op)});
    for (Op* inner : op.body().ops) {
      if (inner->code == Code::copy_in) report_to(stage, *inner);
      builder_.keep(*inner);
    }
    if (is_alone) return;
    if (ring_.filler == Filler::consumers) builder_.fence(Code::proxy_fence);
    builder_.fence(Code::warp_barrier);
    builder_.append(MbarrierArrive{ring_.mbarriers, stage, builder_.apply(Code::less, lane(), 1)});
  }

  void take(const Op& op) {
    Value phase = step(taken_, op.result());
    builder_.append(MbarrierWait{ring_.mbarriers, op.result(), phase});
    if (needs_proxy_fence_) builder_.fence(Code::proxy_fence);
  }

  /// One lane of each warp arrives, for each block that fills the stage.
  void release(const Release& release) {
    builder_.when(release.condition, [&] {
      if (ring_.has_thread_readers) builder_.fence(Code::warp_barrier);
      Value stage = builder_.apply(Code::remainder, count(released_), ring_.stages);
      builder_.append(MbarrierArrive{ring_.mbarriers, empty(stage), builder_.apply(Code::less, lane(), blocks_),
                                     blocks_ > 1 ? lane() : Value{}});
    });
  }

  /// Such a ring has one stage.
  void send(Send send) {
    Value stage = builder_.integer(0);
    builder_.append(MbarrierWait{ring_.mbarriers, stage, count(taken_)});
    send.ring = {};
    builder_.append(send);
    builder_.append(Commit{Queue::tma_stores});
    builder_.append(Wait{Queue::tma_stores, 0});
    builder_.append(MbarrierArrive{ring_.mbarriers, empty(stage), builder_.truth(true)});
  }

 private:
  Value lane() { return builder_.apply(Code::remainder, builder_.index(Code::thread_index), warp_size); }
  Value empty(Value stage) { return builder_.apply(Code::add, stage, ring_.stages); }
  Value count(Value counter) { return builder_.define(Count{counter, 2 * ring_.stages}, {i64}); }

  /// Defines `stage` as the counter's next, and returns its phase.
  Value step(Value counter, Value stage) {
    Value counted = count(counter);
    builder_.redefine(stage, {Code::remainder, Binary{counted, builder_.integer(ring_.stages)}});
    return builder_.apply(Code::divide, counted, ring_.stages);
  }

  int64_t bytes_of(const Op& produce) const {
    int64_t bytes = 0;
    for (const Op* copy : find_all(produce.body(), Code::copy_in)) {
      Value tile = copy->as<CopyIn>().tile;
      bytes += product(function_.shape(tile)) * size_of(function_.dtype(tile));
    }
    return bytes;
  }

  void report_to(Value stage, Op& op) {
    auto copy = op.as<CopyIn>();
    copy.mbarriers = ring_.mbarriers;
    copy.index = stage;
    if (copy.tma && ring_.threads > 1) copy.leads = builder_.define(Elect{}, {boolean});
    if (copy.tma && ring_.threads > warp_size)
      copy.leads = builder_.both(copy.leads,
                                 builder_.apply(Code::equal, builder_.index(Code::warp_index), function_.body.warps));
    op.become(copy);
  }

  Builder& builder_;
  Function& function_;
  RingOfStages ring_;
  bool needs_proxy_fence_;
  /// How many blocks' consumers must release a stage.
  int blocks_;
  Value filled_, taken_, released_;
};

/// The rings in which cp.async writes a tile, through the generic proxy, that wgmma reads through the async one.
std::set<Value> find_rings_to_fence(const Function& function) {
  std::set<Value> read_by_wgmma, rings;
  for (const Op* dot : find_all(function.body, Code::dot)) {
    for (Value buffer : is_wgmma(*dot) ? touched_memories(function, *dot) : Values{}) read_by_wgmma.insert(buffer);
  }
  for (const Op* produce : find_all(function.body, Code::produce)) {
    for (const Op* op : find_all(produce->body(), Code::copy_in)) {
      auto copy = op->as<CopyIn>();
      if (!copy.tma && read_by_wgmma.contains(underlying_memory(function, copy.tile)))
        rings.insert(produce->as<Produce>().ring);
    }
  }
  return rings;
}

/// Lowering builds a tile's wgmma descriptors where the tile stands. Ahead of the wait for its stage, that arithmetic
/// does not delay the wgmma.
void name_tiles_before_waits(Region& region) {
  auto is_tile = [](const Op* op) { return op->code == Code::shared_tile || op->code == Code::transposed_tile; };
  auto is_wait = [](const Op* op) { return op->code == Code::mbarrier_wait || op->code == Code::proxy_fence; };
  for (auto op = region.ops.begin(); op != region.ops.end(); ++op) {
    for (Region& inner : (*op)->regions) name_tiles_before_waits(inner);
    for (auto place = op; place != region.ops.begin() && is_tile(*place) && is_wait(*(place - 1)); --place)
      std::iter_swap(place, place - 1);
  }
}

}  // namespace

void lower_rings(Function& function) {
  if (find_all(function.body, Code::ring).empty()) return;
  std::set<Value> to_fence = find_rings_to_fence(function);
  std::map<Value, RingLowering> rings;
  edit_in_place(function, [&](Builder& builder, Op& op) {
    switch (op.code) {
      case Code::ring:
        return void(rings.try_emplace(op.result(), builder, op.as<RingOfStages>(), to_fence.contains(op.result())));
      case Code::produce: return rings.at(op.as<Produce>().ring).produce(op);
      case Code::take: return rings.at(op.as<Take>().ring).take(op);
      case Code::send: return rings.at(op.as<Send>().ring).send(op.as<Send>());
      case Code::release: return rings.at(op.as<Release>().ring).release(op.as<Release>());
      default: builder.keep(op);
    }
  });
  name_tiles_before_waits(function.body);
}

}  // namespace tegula::passes
