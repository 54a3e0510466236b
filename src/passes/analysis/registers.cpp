#include "passes/analysis/registers.h"

#include <algorithm>
#include <utility>

#include "ir/fragments.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Live ranges, on a clock that counts operations.
class LiveRanges {
 public:
  explicit LiveRanges(const Function& function) : function_(function) { visit(function.body); }

  int64_t registers_between(const Op& first, const Op& last) const {
    int64_t total = 0;
    for (const auto& [tile, range] : ranges_) {
      if (range.first <= times_.at(&last) && range.last >= times_.at(&first)) total += registers_of(function_, tile);
    }
    return total;
  }

  Values held_across(const Op& op) const {
    Values tiles;
    for (const auto& [tile, range] : ranges_) {
      bool is_carried =
          op.code == Code::loop && range.first == times_.at(&op) + 1 && function_[tile].definition == nullptr;
      if (!function_[tile].recomputable &&
          (is_carried || (range.first < times_.at(&op) && range.last > times_.at(&op))))
        tiles.push_back(tile);
    }
    return tiles;
  }

 private:
  struct Range {
    int first, last;
  };

  /// Whether its elements are few and repeated, or can be worked out just where they are used.
  bool is_light(Value tile) const { return function_[tile].recomputable || light_.contains(tile); }

  void define(const Op& op, Value result) {
    Values homes;
    if (op.code == Code::broadcast ||
        (is_elementwise(op.code) && std::ranges::all_of(op.operands, [&](Value each) { return is_light(each); }))) {
      light_.insert(result);
      homes = op.operands;
    } else if ((is_movement(op.code) && op.code != Code::unfold) || op.code == Code::register_fence) {
      homes = op.operands;
    } else if (op.code == Code::dot) {
      homes = {op.as<Dot>().accumulator};
    }
    std::erase_if(homes, [&](Value home) { return function_[home].recomputable; });
    if (homes.empty() && !light_.contains(result)) {
      ranges_[result] = {time_, time_};
    } else {
      homes_[result] = homes;
    }
  }

  void use(Value value) {
    if (auto range = ranges_.find(value); range != ranges_.end()) range->second.last = time_;
    if (!homes_.contains(value) || std::exchange(used_at_[value], time_) == time_) return;
    for (Value home : homes_.at(value)) use(home);
  }

  void visit(const Region& region) {
    for (Value argument : region.arguments) ranges_[argument] = {time_ + 1, time_ + 1};
    for (const Op* op : region.ops) {
      int start = times_[op] = ++time_;
      for (Value operand : op->operands) use(operand);
      for (const Region& inner : op->regions) visit(inner);
      if (op->code == Code::loop) keep_through_loop(start);
      for (Value result : op->results) define(*op, result);
    }
    ++time_;
    for (Value yielded : region.yields) use(yielded);
  }

  /// A tile from before the loop is needed again by the next iteration.
  void keep_through_loop(int start) {
    for (auto& [tile, range] : ranges_) {
      if (range.first < start && range.last > start) range.last = time_;
    }
  }

  const Function& function_;
  int time_ = 0;
  std::map<const Op*, int> times_;
  /// For each tile that has registers of its own.
  std::map<Value, Range> ranges_;
  /// For each other tile: those in whose registers it lies, or from which it is worked out.
  std::map<Value, Values> homes_;
  std::map<Value, int> used_at_;
  std::set<Value> light_;
};

/// The registers of the largest tile that is held while warps combine a row. Where each warp has whole rows, no warp
/// waits for another, so fewer resident blocks do no harm. A cluster's waits are so long that any tile counts as large.
int64_t most_held_between_warps(const Function& function) {
  int64_t most = 0;
  for (const auto& [op, tiles] : find_held_tiles(function)) {
    if (op->code != Code::reduce) continue;
    auto reduce = op->as<Reduce>();
    Distribution layout = function.distribution(reduce.tile);
    if (layout.parts(Level::warps, reduce.axis) * layout.parts(Level::blocks, reduce.axis) == 1) continue;
    if (function.schedule.blocks > 1) return INT64_MAX;
    for (Value tile : tiles) most = std::max(most, registers_of(function, tile));
  }
  return most;
}

}  // namespace

int64_t live_registers(const Function& function, const Op& first, const Op& last) {
  return LiveRanges(function).registers_between(first, last);
}

std::map<const Op*, Values> find_held_tiles(const Function& function) {
  LiveRanges ranges(function);
  std::map<const Op*, Values> held;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::loop || op.code == Code::reduce || op.code == Code::scan) held[&op] = ranges.held_across(op);
  });
  return held;
}

RegisterPressure register_pressure(const Function& function, const Target& target) {
  RegisterPressure pressure;
  if (find_all(function.body, Code::reduce).empty() || !find_all(function.body, Code::dot).empty()) return pressure;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::reduce) pressure.late_words = 0;
    if (op.code == Code::load) pressure.late_words += registers_of(function, op.result());
    bool has_control = !op.regions.empty() && op.code != Code::grid;
    if (pressure.uncounted == nullptr && (has_control || op.code == Code::scan)) pressure.uncounted = &op;
  });
  const Thresholds& limits = target.thresholds;
  int64_t held = most_held_between_warps(function);
  bool is_long = held > limits.long_row_registers;
  pressure.wants_cap = is_long || (pressure.late_words > 0 && held > limits.long_row_registers_before_loads);
  pressure.is_high = is_long || (pressure.wants_cap && pressure.uncounted == nullptr);
  return pressure;
}

bool is_made_of_broadcasts(const Function& function, Value tile) {
  constexpr size_t most_steps = 64;
  Values pending{tile};
  for (size_t i = 0; i < pending.size(); ++i) {
    const Op* op = function[pending[i]].definition;
    if (function[pending[i]].recomputable || (op != nullptr && op->code == Code::broadcast)) continue;
    if (op == nullptr || !is_elementwise(op->code) || i > most_steps) return false;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return true;
}

int64_t registers_of(const Function& function, Value tile) {
  const std::optional<Distribution>& layout = function[tile].distribution;
  return layout ? ceil_div(int64_t{layout->registers()} * size_of(function.dtype(tile)), 4) : 0;
}

int register_budget(const Target& target, int threads) {
  return std::min(target.thread_registers, target.block_registers / threads);
}

int64_t registers_at_entry(const Target& target, int consumer_warps, int resident_blocks) {
  return target.block_registers / resident_blocks / warp_size / (consumer_warps + warpgroup_warps) / 8 * 8;
}

int64_t producer_registers(int consumer_warps) { return consumer_warps <= 2 * warpgroup_warps ? 40 : 32; }

int64_t consumer_registers(const Target& target, int consumer_warps, int64_t kept, int resident_blocks) {
  int64_t groups = consumer_warps / warpgroup_warps;
  int64_t share = (registers_at_entry(target, consumer_warps, resident_blocks) * (groups + 1) - kept) / groups / 8 * 8;
  return std::min<int64_t>(share, target.thread_registers);
}

int64_t tile_registers(const Function& function, const Target& target) {
  int warps = function.body.warps;
  return consumer_registers(target, warps, producer_registers(warps), function.schedule.persistent_blocks) -
         target.thresholds.spare_registers;
}

}  // namespace tegula::passes
