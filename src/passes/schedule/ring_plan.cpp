#include "passes/schedule/ring_plan.h"

#include <algorithm>
#include <functional>

#include "ir/control.h"
#include "ir/fragments.h"
#include "passes/analysis/lookahead.h"
#include "passes/analysis/registers.h"
#include "passes/analysis/shared_packing.h"
#include "passes/schedule/runs.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

int64_t stage_bytes(const Function& function, const TileGroup& group) {
  int64_t bytes = 0;
  for (const Op* tile : group.tiles) bytes += SharedFormat::of(function, tile->result()).bytes();
  return bytes;
}

int64_t place_of(const TileGroup& group, const Op* op) {
  return std::ranges::find(group.region->ops, op) - group.region->ops.begin();
}
bool ends_before(const TileGroup& group, const TileGroup& other) {
  return place_of(group, group.last) < place_of(other, other.first);
}

void join_groups(TileGroup& group, const TileGroup& other) {
  group.tiles.insert(group.tiles.end(), other.tiles.begin(), other.tiles.end());
  if (place_of(other, other.first) < place_of(group, group.first)) group.first = other.first;
  if (place_of(other, other.last) > place_of(group, group.last)) group.last = other.last;
}

class RingPlanner {
 public:
  RingPlanner(Function& function, int64_t small_bytes)
      : function_(function), lookahead_(function), small_bytes_(small_bytes) {}

  std::vector<PlannedRing> run() {
    plan_loads(function_.body);
    bool has_own = !find_all(function_.body, Code::produce).empty();
    if (!has_own && std::ranges::count(rings_, Filler::producers, &PlannedRing::filler) == 0)
      function_.schedule.producer_warps = 0;
    // A barrier would make the warpgroups wait for each other, where mbarriers let them ping-pong.
    if (function_.schedule.producer_warps > 0 && function_.body.warps > warpgroup_warps) plan_computed(function_.body);
    return rings_;
  }

 private:
  TileGroup alone(const Region& region, Op* tile) const {
    TileGroup group{{tile}, &region, nullptr, nullptr};
    for (Op* op : region.ops) {
      if (!reads_tile(function_, *op, tile->result())) continue;
      if (group.first == nullptr) group.first = op;
      group.last = op;
    }
    return group;
  }

  void plan_loads(const Region& region) {
    std::vector<TileGroup> produced;
    for (Op* op : region.ops) {
      for (const Region& inner : op->regions) plan_loads(inner);
      if (op->code != Code::async_load) continue;
      std::optional<Filler> filler = lookahead_.filler_of(*op);
      if (filler == Filler::producers) produced.push_back(alone(region, op));
      if (filler == Filler::prefetch) add_prefetched(op);
      if (!filler && lookahead_.loop_around(*op) != nullptr)
        function_.remark(op->where, "this load is not pipelined, because ", why_not_foreseen);
    }
    for (const TileGroup& group : grouped(region, produced))
      rings_.push_back({Filler::producers, lookahead_.loop_around(*group.tiles[0]), {group}});
  }

  /// Each ring costs the loop a barrier in every iteration, so all its loads share one.
  void add_prefetched(Op* load) {
    const Op* loop = lookahead_.loop_around(*load);
    for (PlannedRing& ring : rings_) {
      if (ring.filler == Filler::prefetch && ring.loop == loop) return ring.groups[0].tiles.push_back(load);
    }
    rings_.push_back({Filler::prefetch, loop, {{{load}, &loop->body(), nullptr, nullptr}}});
  }

  /// Tiles share a ring if they are first needed in the same phase, and last needed in the same phase. A small tile
  /// joins the nearest group in any case, since holding it for longer costs less than a ring of its own.
  std::vector<TileGroup> grouped(const Region& region, std::vector<TileGroup> tiles) const {
    auto is_small = [&](const TileGroup& group) { return stage_bytes(function_, group) <= small_bytes_; };
    std::stable_partition(tiles.begin(), tiles.end(), std::not_fn(is_small));
    std::vector<int> phases = find_phases(function_, region);
    std::vector<TileGroup> groups;
    for (const TileGroup& tile : tiles) {
      auto distance = [&](const TileGroup& group) {
        auto phase = [&](const Op* op) { return phases[place_of(group, op)]; };
        return std::abs(phase(group.first) - phase(tile.first)) + std::abs(phase(group.last) - phase(tile.last));
      };
      auto nearest = std::ranges::min_element(groups, {}, distance);
      if (nearest != groups.end() && (distance(*nearest) == 0 || is_small(tile))) {
        join_groups(*nearest, tile);
      } else {
        groups.push_back(tile);
      }
    }
    return groups;
  }

  void plan_computed(const Region& region) {
    for (Op* op : region.ops) {
      for (const Region& inner : op->regions) plan_computed(inner);
      const Op* loop = op->code == Code::to_shared ? lookahead_.loop_around(*op) : nullptr;
      if (loop != nullptr) rings_.push_back({Filler::consumers, loop, {alone(region, op)}});
    }
  }

  Function& function_;
  Lookahead lookahead_;
  int64_t small_bytes_;
  std::vector<PlannedRing> rings_;
};

class StageChooser {
 public:
  StageChooser(Function& function, const Target& target, std::vector<PlannedRing>& rings)
      : function_(function),
        target_(target),
        rings_(rings),
        asked_(grid_options(function).stages),
        has_producers_(function.schedule.producer_warps > 0),
        other_bytes_(round_up(pack_shared(function, 0).bytes, swizzle_period)) {}

  void run() {
    constexpr int64_t least_stages_for_two_blocks = 3;
    if (!fits(asked_ > 0 ? asked_ : 2, 1)) merge_rings();
    if (gains_by_two_blocks() && fits(asked_ > 0 ? asked_ : least_stages_for_two_blocks, 2))
      function_.schedule.persistent_blocks = 2;
    int64_t stages = asked_ > 0 ? asked_ : best_stages();
    for (PlannedRing& ring : rings_) ring.stages = streams(ring) ? stages : 1;
  }

  int64_t spare_bytes() const { return target_.shared_bytes - bytes_with(asked_ > 0 ? asked_ : 2); }

 private:
  bool has_loop_rings() const {
    return std::ranges::any_of(
        rings_, [](const PlannedRing& ring) { return ring.filler != Filler::consumers && ring.loop != nullptr; });
  }

  /// Whether it gets several stages. Outside loops, those let the producers load the block's next tile, which matters
  /// only if there is no loop to keep them busy.
  bool streams(const PlannedRing& ring) const {
    return ring.filler != Filler::consumers &&
           (ring.loop != nullptr || ring.groups.size() > 1 || (asked_ == 0 && !has_loop_rings()));
  }

  int64_t bytes_with(int64_t stages) const {
    constexpr int64_t mbarrier_pair_bytes = 16;
    int64_t bytes = other_bytes_;
    for (const PlannedRing& ring : rings_)
      bytes += (streams(ring) ? stages : 1) * (stage_bytes(function_, ring.groups[0]) + mbarrier_pair_bytes);
    return bytes;
  }
  bool fits(int64_t stages, int blocks) const { return bytes_with(stages) <= shared_bytes_for_each(target_, blocks); }

  /// At least one.
  int64_t stages_that_fit(int64_t most, int blocks) const {
    int64_t stages = 1;
    while (stages < most && fits(stages + 1, blocks)) ++stages;
    return stages;
  }

  int64_t best_stages() const {
    const Thresholds& limits = target_.thresholds;
    if (has_producers_) return stages_that_fit(limits.most_tma_stages, function_.schedule.persistent_blocks);
    for (int blocks = blocks_worth_having(); blocks > 2; --blocks) {
      if (fits(2, blocks)) return stages_that_fit(limits.most_cp_async_stages, blocks);
    }
    int64_t stages = stages_that_fit(int64_t{2} * limits.most_cp_async_stages, 1);
    return std::min<int64_t>(stages >= limits.stages_for_two_blocks ? stages / 2 : stages, limits.most_cp_async_stages);
  }

  /// On one multiprocessor, for a kernel with no producer warps.
  int blocks_worth_having() const {
    int64_t registers = 0;
    for (const Op* dot : find_all(function_.body, Code::dot))
      registers = std::max(registers, live_registers(function_, *dot, *dot));
    // mma.sync also holds its operands' fragments in registers.
    registers += int64_t{3} * target_.thresholds.spare_registers;
    return static_cast<int>(std::min<int64_t>(target_.thresholds.resident_warps_for_mma / function_.body.warps,
                                              target_.block_registers / (registers * function_.threads())));
  }

  /// A single warpgroup leaves the tensor cores idle during its other work, unless a second block is there to use them.
  bool gains_by_two_blocks() const {
    if (!has_producers_ || !target_.wgmma || function_.body.warps != warpgroup_warps || grid_options(function_).paired)
      return false;
    int64_t registers = consumer_registers(target_, warpgroup_warps, producer_registers(warpgroup_warps), 2) -
                        target_.thresholds.spare_registers;
    for (const Op* dot : find_all(function_.body, Code::dot)) {
      bool fits_at_entry = Fragments(function_, *dot).width / 2 + 32 <= registers_at_entry(target_, warpgroup_warps, 2);
      if (!fits_at_entry || live_registers(function_, *dot, *dot) > registers) return false;
    }
    return !has_loop_rings() || std::ranges::any_of(rings_, [&](const PlannedRing& ring) {
      return ring.loop != nullptr && has_work(function_, ring.loop->body(), 0, ring.loop->body().ops.size());
    });
  }

  std::vector<SharedFormat> formats_of(const TileGroup& group) const {
    std::vector<SharedFormat> formats;
    for (const Op* tile : group.tiles) formats.push_back(SharedFormat::of(function_, tile->result()));
    return formats;
  }

  /// Groups of equal tiles that are needed one after another, as the weights of unrolled layers are, get one ring.
  void merge_rings() {
    std::vector<PlannedRing> merged;
    for (const PlannedRing& ring : rings_) {
      const TileGroup& group = ring.groups[0];
      auto is_apart = [&](const TileGroup& other) {
        return other.region == group.region && (ends_before(other, group) || ends_before(group, other));
      };
      auto host = std::ranges::find_if(merged, [&](const PlannedRing& other) {
        return ring.filler == Filler::producers && other.filler == ring.filler &&
               formats_of(other.groups[0]) == formats_of(group) && std::ranges::all_of(other.groups, is_apart);
      });
      bool keeps_asked_stages = asked_ > 0 && ring.loop != nullptr;
      if (host == merged.end() || keeps_asked_stages) {
        merged.push_back(ring);
      } else {
        host->groups.push_back(group);
      }
    }
    rings_ = merged;
  }

  Function& function_;
  const Target& target_;
  std::vector<PlannedRing>& rings_;
  int64_t asked_;
  bool has_producers_;
  int64_t other_bytes_;
};

}  // namespace

std::vector<PlannedRing> plan_rings(Function& function, const Target& target) {
  return RingPlanner(function, target.thresholds.small_tile_bytes).run();
}

void choose_stages(Function& function, const Target& target, std::vector<PlannedRing>& rings) {
  StageChooser(function, target, rings).run();
}

int64_t spare_shared_bytes(Function& function, const Target& target, std::vector<PlannedRing>& rings) {
  return StageChooser(function, target, rings).spare_bytes();
}

bool needs_all_producers(const Function& function, const Target& target, Value tile, Value tma) {
  return !tma && SharedFormat::of(function, tile).bytes() > target.thresholds.small_tile_bytes;
}

std::vector<int> find_phases(const Function& function, const Region& region) {
  std::vector<int> phases;
  int phase = 0;
  bool follows_dots = false, follows_nested_dots = false;
  for (Op* op : region.ops) {
    bool has_dots = false;
    walk(*op, [&](const Op& inner) { has_dots = has_dots || inner.code == Code::dot; });
    bool has_nested_dots = has_dots && op->code != Code::dot;
    if (follows_nested_dots || (follows_dots && op->code != Code::dot && is_work(function, *op))) {
      ++phase;
      follows_dots = false;
    }
    phases.push_back(phase);
    follows_dots = follows_dots || has_dots;
    follows_nested_dots = has_nested_dots;
  }
  return phases;
}

bool reads_tile(const Function& function, Op& user, Value tile) {
  bool reads = false;
  walk(user, [&](const Op& op) {
    for (Value operand : op.code == Code::transposed_tile ? Values{} : op.operands) {
      std::optional<TransposedTile> view = function.match<TransposedTile>(operand);
      reads = reads || (view ? view->tile : operand) == tile;
    }
  });
  return reads;
}

bool is_read_by(const Function& function, Value tile, bool wgmma) {
  bool found = false;
  walk(function.body, [&](Op& op) {
    found = found || (op.regions.empty() && is_wgmma(op) == wgmma && reads_tile(function, op, tile));
  });
  return found;
}

}  // namespace tegula::passes
