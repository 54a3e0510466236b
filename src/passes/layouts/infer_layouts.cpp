#include "passes/layouts/infer_layouts.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/fragments.h"
#include "ir/movement.h"
#include "passes/analysis/coalesced.h"
#include "passes/analysis/families.h"
#include "passes/analysis/layout_rules.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;
using Family = Families::Family;

/// Calls `replace` on each operand that `op` needs in registers, and takes what that returns.
void replace_held_operands(Op& op, const std::function<Value(Value)>& replace) {
  switch (op.code) {
    case Code::store: return op.edit<Store>([&](Store& form) { form.data = replace(form.data); });
    case Code::atomic: return op.edit<AtomicUpdate>([&](AtomicUpdate& form) { form.data = replace(form.data); });
    case Code::reduce: return op.edit<Reduce>([&](Reduce& form) { form.tile = replace(form.tile); });
    case Code::scan: return op.edit<Scan>([&](Scan& form) { form.tile = replace(form.tile); });
    case Code::shuffle: return op.edit<Shuffle>([&](Shuffle& form) { form.value = replace(form.value); });
    case Code::warn_if: return op.edit<WarnIf>([&](WarnIf& form) { form.condition = replace(form.condition); });
    case Code::print: return op.edit<Print>([&](Print& form) { form.numbers.back() = replace(form.numbers.back()); });
    case Code::dot:
      return op.edit<Dot>([&](Dot& form) {
        form.a = replace(form.a);
        form.b = replace(form.b);
      });
    default: return;
  }
}

/// Inserts the conversions that inference needs. A recomputable tile has no layout, so it is converted where an
/// operation needs it in registers. A pin's result is converted too, so that no family holds two conflicting pins,
/// unless it is the first operand of a dot.
void separate_families(Function& function) {
  std::set<Value> first_operands;
  for (const Op* dot : find_all(function.body, Code::dot)) first_operands.insert(dot->as<Dot>().a);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    replace_held_operands(op, [&](Value tile) {
      bool needs_layout = function[tile].recomputable && !function.shape(tile).empty();
      return needs_layout ? builder.define(Convert{tile}, function.type(tile)) : tile;
    });
    if (is_pin(op) && !first_operands.contains(op.result()))
      op.become(Convert{builder.define(op, function.type(op.result()))});
    builder.keep(op);
  });
}

class Inference {
 public:
  Inference(Function& function, const Target& target)
      : function_(function), target_(target), contiguity_(analyse_contiguity(function)), families_(function) {
    for (const Op* loop : find_all(function.body, Code::loop)) {
      for (const Op* op : loop->body().ops) {
        if (op->code == Code::load) loads_in_loops_.insert(op);
      }
    }
  }

  void run() {
    std::vector<Family*> order = families_.all();
    std::stable_sort(order.begin(), order.end(), [&](Family* a, Family* b) { return weight(*a) > weight(*b); });
    choose_block(order.empty() ? nullptr : order[0]);
    for (const Op* op : thread_level_ops(function_)) {
      for (Value result : op->results) {
        if (Families::has_family(function_, result))
          assign(families_.of(result), Distribution::everywhere(function_.shape(result), function_.body.warps));
      }
    }
    std::vector<Family*> pinned;
    walk(function_.body, [&](const Op& op) {
      if (!is_pin(op)) return;
      assign(*pinned.emplace_back(&families_.of(op.result())), {function_.shape(op.result()), op.as<Convert>().pinned});
    });
    for (const Op* op : find_all(function_.body, Code::dot)) {
      assign(*pinned.emplace_back(&families_.of(op->result())), Fragments(function_, *op).accumulator());
    }

    for (Family* family : pinned) spread_from(*family);
    for (Family* family : order) {
      if (distribution(*family)) continue;
      assign(*family, coalesced(shared_out(*family),
                                {function_.body.warps, family->span_limits, false, function_.schedule.blocks}));
      spread_from(*family);
    }
  }

 private:
  /// Whether the kernel reduces a large tile, and has no permute, slice or buffer. Such a kernel gets a register cap,
  /// and may be spread over a cluster, since only partial results then pass between blocks.
  bool holds_long_rows(const Family& largest) const {
    bool is_large = product(shape(largest)) > target_.thresholds.long_row_elements;
    if (!is_large || find_all(function_.body, Code::reduce).empty()) return false;
    const Op* obstacle = nullptr;
    walk(function_.body, [&](const Op& op) {
      bool rearranges = (op.code == Code::permute || op.code == Code::slice) && !function_[op.result()].recomputable;
      if (obstacle == nullptr && (rearranges || is_buffer(op.code))) obstacle = &op;
    });
    if (obstacle != nullptr) {
      function_.remark(obstacle->where,
                       "the kernel's large tile is neither spread over a cluster nor given a register ",
                       "cap, because of this ", obstacle->code);
    }
    return obstacle == nullptr;
  }

  void choose_block(const Family* largest) {
    if (function_.body.warps > 0) return;
    Grid options = grid_options(function_);
    int warps = options.threads / warp_size, blocks = options.blocks;
    if (blocks > target_.cluster_blocks) {
      fail_at(find_grid(function_)->where, "this grid asks for clusters of ", blocks, " blocks, and ", target_.name,
              " has at most ", target_.cluster_blocks);
    }
    bool chooses_cluster = blocks == 0 && warps == 0 && largest != nullptr && holds_long_rows(*largest);
    if (largest != nullptr && (chooses_cluster || blocks > 1)) {
      ClusterShape cluster = suitable_cluster(pattern(*largest), std::max(blocks, 1),
                                              blocks > 0 ? blocks : target_.cluster_blocks, warps, target_.thresholds);
      function_.schedule.blocks = cluster.blocks;
      // This turns the register cap on. `rematerialise` raises the number once it knows what a thread holds.
      function_.schedule.resident_blocks = 1;
      warps = cluster.warps;
    }
    if (warps == 0) warps = largest == nullptr ? 1 : suitable_warps(pattern(*largest), largest->span_limits);
    function_.body.warps = warps;
  }

  void assign(const Family& family, const Distribution& chosen) {
    for (Value member : family.members) function_[member].distribution = chosen;
  }

  const Shape& shape(const Family& family) const { return function_.shape(family.members[0]); }
  const std::optional<Distribution>& distribution(const Family& family) const {
    return function_[family.members[0]].distribution;
  }

  /// Families are given their layouts from the heaviest down: the larger first, and among equals those that are loaded,
  /// then those that are stored.
  std::pair<int64_t, int> weight(const Family& family) const {
    int kind = 0;
    for (const Op* op : family.accesses) kind = std::max(kind, op->code == Code::load ? 2 : 1);
    return {product(shape(family)), kind};
  }

  /// Picks the access that the family's layout should suit: the one with most to lose from a bad layout. In order of
  /// priority, it does not repeat elements, it and others along the same axis can use wide vectors, and its elements
  /// are large.
  AccessPattern pattern(const Family& family) const {
    std::vector<AccessPattern> patterns;
    patterns.reserve(family.accesses.size());
    for (const Op* op : family.accesses) patterns.push_back(AccessPattern::of(function_, *op, contiguity_));
    AccessPattern best = AccessPattern::dense(shape(family), 4);
    std::tuple<bool, bool, int64_t, int> best_merit{false, false, 0, 0};
    // Under a register cap, `coalesce_accesses` gives no store a layout of its own. A store whose vectors are narrower
    // than the layout's would then leave gaps in each sector, so such a store limits the width.
    int64_t widest_harmless = INT64_MAX;
    for (size_t i = 0; i < patterns.size(); ++i) {
      if (Access(*family.accesses[i]).writes && patterns[i].vector_width() * patterns[i].element_bytes < vector_bytes)
        widest_harmless = std::min(widest_harmless, patterns[i].vector_width());
    }
    for (const AccessPattern& each : patterns) {
      bool repeats = std::any_of(each.offsets.axes.begin(), each.offsets.axes.end(),
                                 [](Contiguity::Axis axis) { return axis.run > 1 && axis.stride == 0; });
      auto runs_alike = [&](const AccessPattern& other) {
        return other.axes_by_stride()[0] == each.axes_by_stride()[0];
      };
      std::tuple merit{!repeats, !function_.has_register_cap() || each.vector_width() <= widest_harmless,
                       each.vector_width() * std::count_if(patterns.begin(), patterns.end(), runs_alike),
                       each.element_bytes};
      if (merit <= best_merit) continue;
      best = each;
      best_merit = merit;
    }
    return best;
  }

  /// A small tile that a loop loads gets narrower vectors, if full ones would leave threads to hold copies. Those would
  /// repeat the loop's arithmetic, and take registers that could hold the next iterations' loads.
  AccessPattern shared_out(const Family& family) const {
    AccessPattern best = pattern(family);
    auto share = static_cast<uint64_t>(product(shape(family)) / function_.threads());
    bool is_in_loop = std::ranges::any_of(family.accesses, [&](const Op* op) { return loads_in_loops_.contains(op); });
    if (is_in_loop && share > 0)
      best.max_width = static_cast<int>(std::min<uint64_t>(best.max_width, std::bit_floor(share)));
    return best;
  }

  void spread_from(Family& seed) {
    // Stop at a family that would need more registers than the seed. Avoiding a conversion is not worth concentrating a
    // larger tile in a few threads.
    int most_registers = std::max(distribution(seed)->registers(), 16);
    std::deque<Family*> reached{&seed};
    auto reach = [&](Family& family, const std::optional<Distribution>& found) {
      if (!found || distribution(family) || found->registers() > most_registers) return;
      assign(family, *found);
      reached.push_back(&family);
    };
    for (; !reached.empty(); reached.pop_front()) {
      for (const Op* link : reached.front()->links) {
        Family &operand = families_.of(linked_operand(*link)), &result = families_.of(link->result());
        if (const auto& known = distribution(operand)) reach(result, free_result(function_, *link, *known));
        if (const auto& known = distribution(result)) reach(operand, free_operand(function_, *link, *known));
      }
    }
  }

  Function& function_;
  const Target& target_;
  std::vector<Contiguity> contiguity_;
  Families families_;
  std::set<const Op*> loads_in_loops_;
};

void check_register_budget(const Function& function, const Target& target) {
  int budget = std::min(target.thread_registers, target.block_registers / function.threads());
  walk(function.body, [&](const Op& op) {
    // A broadcast only gives new names to its operand's registers.
    if (op.code == Code::broadcast) return;
    for (Value result : op.results) {
      const ValueInfo& info = function[result];
      int64_t words =
          info.distribution ? ceil_div(int64_t{info.distribution->registers()} * size_of(info.type.dtype), 4) : 0;
      if (words <= budget) continue;
      fail_at(op.where, "a tile of ", describe(info.type.dtype, info.type.shape), " takes ", words,
              " registers in each of ", function.threads(), " threads, and a thread has ", budget,
              "; use smaller tiles, and a range over them");
    }
  });
}

}  // namespace

void infer_layouts(Function& function, const Target& target) {
  separate_families(function);
  Inference(function, target).run();
  check_register_budget(function, target);
}

}  // namespace tegula::passes
