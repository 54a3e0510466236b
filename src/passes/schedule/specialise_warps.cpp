#include "passes/schedule/specialise_warps.h"

#include <algorithm>

#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "ir/tma.h"
#include "passes/analysis/backward_slice.h"
#include "passes/analysis/registers.h"
#include "passes/schedule/persistent.h"
#include "passes/schedule/ring_plan.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The least that `setmaxnreg` allows. It is just enough for producers that only start TMA.
constexpr int64_t least_registers = 24;

struct Team {
  std::set<Value> fills;
  int threads = 1;
  /// Whether it runs the kernel's `send`s.
  bool sends = false;
};

class Roles {
 public:
  Roles(Function& function, const Target& target)
      : function_(function), target_(target), builder_(function, function.body) {}

  void run() {
    builder_.where = find_all(function_.body, Code::ring)[0]->where;
    is_short_of_registers_ = std::ranges::any_of(find_all(function_.body, Code::dot), [&](const Op* dot) {
      return live_registers(function_, *dot, *dot) + target_.thresholds.spare_registers / 2 >
             tile_registers(function_, target_);
    });
    Region work = make_persistent(function_);
    form_teams(work);
    if (function_.schedule.multicasts) {
      find_multicasts(work);
      meet_other_block();
    } else {
      builder_.append(Barrier{});
    }
    int consumers = function_.body.warps;
    builder_.branch(builder_.apply(Code::less_equal, {builder_.integer(consumers), builder_.index(Code::warp_index)}),
                    [&](bool is_producer) {
                      builder_.region().warps = is_producer ? warpgroup_warps : consumers;
                      builder_.region().first_warp = is_producer ? consumers : 0;
                      hand_over_registers(is_producer);
                      if (is_producer) {
                        build_teams(work, 0);
                      } else {
                        remove_copies(work);
                        for (Op* op : work.ops) builder_.keep(*op);
                      }
                      return Values{};
                    });
    // A block must outlive the other's arrivals at its mbarriers.
    if (function_.schedule.multicasts) meet_other_block();
    remove_dead_code(function_);
  }

 private:
  bool is_for_producers(const Op& op) const {
    return op.code == Code::produce &&
           function_.definition<RingOfStages>(op.as<Produce>().ring).filler == Filler::producers;
  }

  bool is_all_tma(const CopyIn& copy) const {
    return copy.tma && is_always_usable(function_, function_.definition<TmaWindow>(copy.tma));
  }

  int threads_for(const Op& produce) const {
    int threads = 1;
    for (const Op* op : find_all(produce.body(), Code::copy_in)) {
      auto copy = op->as<CopyIn>();
      bool is_large = needs_all_producers(function_, target_, copy.tile, copy.tma);
      threads = std::max(threads, is_large ? warpgroup_threads : is_all_tma(copy) ? 1 : warp_size);
    }
    return threads;
  }

  void form_teams(const Region& work) {
    std::map<Value, int> needs;
    int most = 1;
    walk(work, [&](const Op& op) {
      if (!is_for_producers(op)) return;
      int& threads = needs[op.as<Produce>().ring];
      threads = std::max(threads, threads_for(op));
      most = std::max(most, threads);
    });
    bool has_sender = !find_all(work, Code::send).empty();
    size_t free_warps = warpgroup_warps - (has_sender ? 1 : 0);
    teams_.resize(most == warpgroup_threads ? 1 : std::min(needs.size(), free_warps));
    size_t number = 0;
    for (auto [ring, threads] : needs) {
      Team& team = teams_[number++ % teams_.size()];
      team.fills.insert(ring);
      team.threads = std::max(team.threads, threads);
    }
    for (Op* ring : find_all(function_.body, Code::ring)) {
      for (const Team& team : teams_) {
        if (team.fills.contains(ring->result()))
          ring->edit<RingOfStages>([&](RingOfStages& form) { form.threads = team.threads; });
      }
    }
    if (has_sender) teams_.push_back({.fills = {}, .sends = true});
  }

  void meet_other_block() {
    builder_.append(ClusterArrive{});
    builder_.fence(Code::cluster_wait);
  }

  /// Each half of a multicast tile must be whole groups of swizzled rows.
  void find_multicasts(const Region& work) {
    std::set<Value> own = varying_with(work, paired_index(*find_all(work, Code::grid)[0]));
    for (Op* op : find_all(work, Code::copy_in)) {
      op->edit<CopyIn>([&](CopyIn& copy) {
        SharedFormat format = SharedFormat::of(function_, copy.tile);
        copy.multicasts = is_all_tma(copy) && !own.contains(copy.tma) &&
                          is_matrix(function_.definition<TmaWindow>(copy.tma)) && format.row_bytes > 0 &&
                          format.rows() % (2 * swizzle_rows) == 0;
      });
    }
  }

  /// Only sm_90a has `setmaxnreg`. A single block of two warpgroups has no need of it.
  void hand_over_registers(bool is_producer) {
    int consumers = function_.body.warps, blocks = function_.schedule.persistent_blocks;
    if (!target_.wgmma || (consumers == warpgroup_warps && blocks == 1)) return;
    int64_t kept =
        teams_[0].threads == warpgroup_threads ? gathering_producer_registers : producer_registers(consumers);
    bool only_starts_tma = std::ranges::all_of(teams_, [](const Team& team) { return team.threads == 1; });
    if (consumers == 2 * warpgroup_warps && is_short_of_registers_ && only_starts_tma) kept = least_registers;
    builder_.append(
        SetMaxRegisters{is_producer ? kept : consumer_registers(target_, consumers, kept, blocks), !is_producer});
  }

  /// Each later team goes into the other arm of this one's branch. With three teams in a row, ptxas no longer knows
  /// that the warps are converged, and so keeps nothing in uniform registers.
  void build_teams(const Region& work, int number) {
    if (number == std::ssize(teams_)) return;
    const Team& team = teams_[number];
    auto build = [&] {
      BackwardSlice slice(function_, work);
      repeat_for(team, work, slice);
      if (team.threads == 1) return;
      // The warp must outlive its copies.
      builder_.append(Commit{Queue::cp_async});
      builder_.append(Wait{Queue::cp_async, 0});
    };
    if (team.threads == warpgroup_threads) return build();
    int warp = function_.body.warps + number;
    Value is_member = builder_.apply(Code::equal, builder_.index(Code::warp_index), warp);
    builder_.branch(is_member, [&](bool is_own) {
      if (is_own) {
        builder_.region().warps = 1;
        builder_.region().first_warp = warp;
        builder_.when(team.threads == 1 ? builder_.define(Elect{}, {boolean}) : builder_.truth(true), build);
      } else {
        build_teams(work, number + 1);
      }
      return Values{};
    });
  }

  static bool has_work_for(const Team& team, Op& outer) {
    bool found = false;
    walk(outer, [&](const Op& op) {
      if (op.code == Code::produce) found = found || team.fills.contains(op.as<Produce>().ring);
      if (op.code == Code::send) found = found || team.sends;
    });
    return found;
  }

  /// Each index is rebuilt in its own region, and not in the inner one that first needs it. Most turn out to be dead.
  void repeat_for(const Team& team, const Region& region, BackwardSlice& slice) {
    for (Op* op : region.ops) {
      if (op->regions.empty() && op->results.size() == 1 && slice.can_rebuild(op->result()))
        slice.rebuild(builder_, op->result());
      if (!has_work_for(team, *op)) continue;
      slice.repeat(builder_, *op, [&](const Region& old, BackwardSlice& inside) {
        if (op->code == Code::produce) return inside.repeat_all(builder_, old);
        repeat_for(team, old, inside);
      });
    }
  }

  void remove_copies(Region& region) const {
    std::erase_if(region.ops, [&](const Op* op) { return is_for_producers(*op) || op->code == Code::send; });
    for (Op* op : region.ops) {
      for (Region& inner : op->regions) remove_copies(inner);
    }
  }

  Function& function_;
  const Target& target_;
  Builder builder_;
  std::vector<Team> teams_;
  /// Whether the consumers' tiles leave them little to spare.
  bool is_short_of_registers_ = false;
};

}  // namespace

void specialise_warps(Function& function, const Target& target) {
  if (function.schedule.producer_warps > 0) Roles(function, target).run();
}

}  // namespace tegula::passes
