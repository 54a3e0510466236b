// The warpgroup path's two roles. The producer's warps repeat the kernel's control flow, and each fills its own rings,
// so that no ring waits for room in another.
#include <algorithm>
#include <utility>

#include "ir/uses.h"
#include "passes/dots/box_ring.h"
#include "passes/dots/rings.h"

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
    function_.producer_warps = warpgroup_warps;
    builder_.where = find_all(function_.body, Code::fetch)[0]->where;
    Region work = make_persistent(function_);
    if (function_.is_paired) find_shared_fetches(work);
    add_rings(work);
    function_.is_paired ? meet_other_block() : void(builder_.append(Code::barrier, {}, {0}));
    Value warp = builder_.make(Code::warp_index, {i64}, {});
    int64_t consumers = function_.body.warps, groups = consumers / warpgroup_warps;
    // The producer hands over the registers that it does not need.
    int64_t kept = groups == 2 ? 40 : 32;
    int64_t gained = (registers_at_entry(target_, consumers) * (groups + 1) - kept) / groups / 8 * 8;
    builder_.branch(builder_.apply(Code::less_equal, {builder_.integer(consumers), warp}), [&](bool is_producer) {
      if (groups > 1) builder_.append(Code::set_registers, {}, {is_producer ? kept : gained, is_producer ? 0 : 1});
      if (!is_producer) consume(builder_, work, rings_, uses_, std::min<int64_t>(gained, target_.thread_registers));
      for (int number = 0; is_producer && number < std::min<int64_t>(warpgroup_warps, std::ssize(rings_)); ++number) {
        Value leads = builder_.both(builder_.apply(Code::equal, warp, consumers + number),
                                    builder_.append(Code::elect, {}, {}, {{boolean}}).result());
        builder_.branch(leads, [&](bool taken) {
          if (taken) produce(work, Foresight(function_, work), number);
          return Values{};
        });
      }
      return Values{};
    });
    // A block must outlive the other's arrivals at its mbarriers.
    if (function_.is_paired) meet_other_block();
  }

 private:
  void meet_other_block() {
    builder_.append(Code::cluster_arrive, {}, {0});
    builder_.append(Code::cluster_wait, {});
  }

  void find_shared_fetches(const Region& work) {
    std::set<Value> own = varying_with(work, paired_index(*find_all(work, Code::grid)[0]));
    for (const Op* fetch : find_all(work, Code::fetch)) {
      if (!own.contains(box_of(*fetch)) && SharedFormat::of(function_, fetch->result()).rows() % 16 == 0)
        halved_.insert(fetch);
    }
  }

  void add_rings(const Region& region) {
    for (Op* user : region.ops) {
      for (const Region& inner : user->regions) add_rings(inner);
      std::vector<Op*> fetches;
      std::copy_if(region.ops.begin(), region.ops.end(), std::back_inserter(fetches), [&](const Op* op) {
        return op->code == Code::fetch && is_used_in({{}, {user}, {}}, op->result());
      });
      if (fetches.empty()) continue;
      producers_[user] = static_cast<int>(rings_.size() % warpgroup_warps);
      rings_.try_emplace(user, builder_, fetches, stages_.at(fetches[0]), halved_);
    }
  }

  bool fills(const Op* user, int warp) const { return producers_.contains(user) && producers_.at(user) == warp; }

  void produce(const Region& region, Foresight foresight, int warp) {
    for (const Op* op : region.ops) {
      builder_.where = op->where;
      if (op->code == Code::grid) {
        std::vector types(op->results.size(), Type{i64});
        foresight.assume(
            op->results,
            builder_.append(op->code, foresight.foresee(builder_, op->operands), op->attributes, types).results);
      }
      if (fills(op, warp)) rings_.at(op).fill(foresight);
      bool fills_inside = false;
      for (const Region& inner : op->regions)
        walk(inner, [&](const Op& each) { fills_inside = fills_inside || fills(&each, warp); });
      if (!fills_inside) continue;
      if (op->code == Code::branch) {
        builder_.branch(foresight.foresee(builder_, op->operands[0]), [&](bool taken) {
          produce(op->regions[taken ? 0 : 1], foresight, warp);
          return Values{};
        });
        continue;
      }
      Values bounds = foresight.foresee(builder_, Values{op->operands[0], op->operands[1]});
      Region body;
      builder_.enter(body);
      Foresight inside = foresight;
      inside.assume(op->regions[0].arguments, {builder_.loop_index(bounds[0], bounds[1], op->attributes[0])});
      produce(op->regions[0], inside, warp);
      builder_.leave();
      builder_.append_loop(bounds, op->attributes[0], body);
    }
  }

  Function& function_;
  const Target& target_;
  const Stages& stages_;
  Builder builder_;
  std::vector<int> uses_;
  BoxRings rings_;
  /// For each ring, the warp that fills it.
  std::map<const Op*, int> producers_;
  std::set<const Op*> halved_;
};

}  // namespace

void feed_by_producer(Function& function, const Target& target, const Stages& stages) {
  Roles(function, target, stages).run();
}

}  // namespace tegula::passes
