// The warpgroup path's two roles. The producer's warps repeat the kernel's control flow, and each fills its own rings,
// so that no ring waits for room in another.
#include <algorithm>
#include <utility>

#include "ir/uses.h"
#include "passes/schedule/rings.h"
#include "passes/schedule/tma_ring.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Roles {
 public:
  Roles(Function& function, const Target& target, const Stages& stages)
      : function_(function),
        target_(target),
        stages_(stages),
        builder_(function, function.body),
        uses_(count_uses(function)) {}

  void run() {
    if (stages_.empty()) return consume(builder_, {{}, std::exchange(function_.body.ops, {}), {}}, rings_, uses_, 0);
    function_.schedule.producer_warps = warpgroup_warps;
    builder_.where = find_all(function_.body, Code::async_load)[0]->where;
    Region work = make_persistent(function_);
    if (function_.schedule.multicasts) find_shared_loads(work);
    add_rings(work);
    if (function_.schedule.multicasts) {
      meet_other_block();
    } else {
      builder_.append(Barrier{});
    }
    Value warp = builder_.index(Code::warp_index);
    int64_t consumers = function_.body.warps, groups = consumers / warpgroup_warps;
    // The producer hands over the registers that it does not need.
    int64_t kept = groups == 2 ? 40 : 32;
    int64_t gained = (registers_at_entry(target_, consumers) * (groups + 1) - kept) / groups / 8 * 8;
    builder_.branch(builder_.apply(Code::less_equal, {builder_.integer(consumers), warp}), [&](bool is_producer) {
      builder_.region().warps = is_producer ? warpgroup_warps : function_.body.warps;
      builder_.region().first_warp = is_producer ? function_.body.warps : 0;
      if (groups > 1) builder_.append(SetMaxRegisters{is_producer ? kept : gained, !is_producer});
      if (!is_producer) consume(builder_, work, rings_, uses_, std::min<int64_t>(gained, target_.thread_registers));
      for (int number = 0; is_producer && number < std::min<int64_t>(warpgroup_warps, std::ssize(rings_)); ++number) {
        Value leads =
            builder_.both(builder_.apply(Code::equal, warp, consumers + number), builder_.define(Elect{}, {boolean}));
        builder_.when(leads, [&] { produce(work, BackwardSlice(function_, work), number); });
      }
      return Values{};
    });
    // A block must outlive the other's arrivals at its mbarriers.
    if (function_.schedule.multicasts) meet_other_block();
  }

 private:
  void meet_other_block() {
    builder_.append(ClusterArrive{});
    builder_.fence(Code::cluster_wait);
  }

  void find_shared_loads(const Region& work) {
    std::set<Value> own = varying_with(work, paired_index(*find_all(work, Code::grid)[0]));
    for (const Op* load : find_all(work, Code::async_load)) {
      if (!own.contains(load->as<AsyncLoad>().tma) && SharedFormat::of(function_, load->result()).rows() % 16 == 0)
        multicast_.insert(load);
    }
  }

  void add_rings(const Region& region) {
    for (Op* user : region.ops) {
      for (const Region& inner : user->regions) add_rings(inner);
      std::vector<Op*> loads;
      std::copy_if(region.ops.begin(), region.ops.end(), std::back_inserter(loads),
                   [&](const Op* op) { return op->code == Code::async_load && is_used_by(*user, op->result()); });
      if (loads.empty()) continue;
      producers_[user] = static_cast<int>(rings_.size() % warpgroup_warps);
      rings_.try_emplace(user, builder_, loads, stages_.at(loads[0]), multicast_);
    }
  }

  bool fills(const Op* user, int warp) const { return producers_.contains(user) && producers_.at(user) == warp; }

  void produce(const Region& region, BackwardSlice slice, int warp) {
    for (const Op* op : region.ops) {
      builder_.where = op->where;
      if (fills(op, warp)) rings_.at(op).fill(slice);
      bool fills_inside = false;
      for (const Region& inner : op->regions)
        walk(inner, [&](const Op& each) { fills_inside = fills_inside || fills(&each, warp); });
      if (fills_inside) repeat_control(*op, slice, warp);
    }
  }

  /// A branch, the grid, or a loop without its variables.
  void repeat_control(const Op& op, BackwardSlice& slice, int warp) {
    if (op.code == Code::branch) {
      builder_.branch(slice.rebuild(builder_, op.as<Branch>().condition), [&](bool taken) {
        produce(op.arm(taken), slice, warp);
        return Values{};
      });
      return;
    }
    OpData control = op.with(op.operands);
    if (op.code == Code::loop) control.edit<Loop>([](Loop& loop) { loop.initial.clear(); });
    control.operands = slice.rebuild(builder_, control.operands);
    Region body;
    builder_.enter(body);
    if (op.code == Code::loop) builder_.loop_index(control.as<Loop>());
    for (Value extent : op.code == Code::grid ? control.as<Grid>().extents : Values{}) builder_.grid_index(extent);
    BackwardSlice inside = slice;
    inside.assume(op.body().arguments, body.arguments);
    produce(op.body(), inside, warp);
    builder_.leave();
    builder_.append_with_body(control, body);
  }

  Function& function_;
  const Target& target_;
  const Stages& stages_;
  Builder builder_;
  std::vector<int> uses_;
  TmaRings rings_;
  /// For each ring, the warp that fills it.
  std::map<const Op*, int> producers_;
  std::set<const Op*> multicast_;
};

}  // namespace

void specialise_warps(Function& function, const Target& target, const Stages& stages) {
  Roles(function, target, stages).run();
}

}  // namespace tegula::passes
