#include "passes/infer/infer_layouts.h"

#include <algorithm>
#include <deque>

#include "ir/builder.h"
#include "passes/dots/fragments.h"
#include "passes/infer/coalesced.h"
#include "passes/infer/families.h"
#include "passes/infer/rules.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;
using Family = Families::Family;

/// A reduced tile of more elements than this has its registers rationed, and may be spread over a cluster.
constexpr int64_t block_elements = 4096;

/// Stores and reductions work on registers, so a recomputable tile that reaches one is given some. A pinned tile gets a
/// family of its own, so that two pins never meet, unless it goes straight into a product.
void separate_families(Function& function) {
  std::vector<Op*> dots = find_all(function.body, Code::dot);
  auto feeds_dot = [&](const Op& pin) {
    return std::any_of(dots.begin(), dots.end(), [&](const Op* dot) { return dot->operands[0] == pin.result(); });
  };
  edit_in_place(function, [&](Builder& builder, Op& op) {
    bool writes = effect_of(op.code) == Effect::writes;
    if (writes || op.code == Code::reduce || op.code == Code::scan || op.code == Code::shuffle ||
        op.code == Code::print || op.code == Code::warn_if) {
      Value& tile = op.code == Code::print ? op.operands.back() : op.operands[writes ? 3 : 0];
      if (function[tile].recomputable && !function.shape(tile).empty()) {
        tile = builder.append(Code::convert, {tile}, {}, {function.type(tile)}).result();
      }
    }
    for (int side = 0; op.code == Code::dot && side < 2; ++side) {
      Value& tile = op.operands[side];
      if (function[tile].recomputable) tile = builder.append(Code::convert, {tile}, {}, {function.type(tile)}).result();
    }
    if (is_pin(op) && !feeds_dot(op)) {
      op.operands = builder.append(op.code, op.operands, op.attributes, {function.type(op.result())}).results;
      op.attributes = {};
    }
    builder.keep(op);
  });
}

class Inference {
 public:
  Inference(Function& function, const Target& target)
      : function_(function), target_(target), contiguity_(analyse_contiguity(function)), families_(function) {}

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
      assign(*pinned.emplace_back(&families_.of(op.result())),
             Distribution::decoded(function_.shape(op.result()), op.attributes));
    });
    for (const Op* op : find_all(function_.body, Code::dot)) {
      assign(*pinned.emplace_back(&families_.of(op->result())), Fragments(function_, *op).accumulator());
    }

    for (Family* family : pinned) spread_from(*family);
    for (Family* family : order) {
      if (distribution(*family)) continue;
      assign(*family,
             coalesced(pattern(*family), {function_.body.warps, family->span_limits, false, function_.blocks}));
      spread_from(*family);
    }
  }

 private:
  /// A cluster pays for a large tile if nothing is rearranged, since then little passes between its blocks.
  bool suits_cluster(const Family& largest) const {
    bool moves_or_shares = false;
    walk(function_.body, [&](const Op& op) {
      bool rearranges = (op.code == Code::permute || op.code == Code::slice) && !function_[op.result()].recomputable;
      moves_or_shares = moves_or_shares || rearranges || is_buffer(op.code);
    });
    bool reduces = !find_all(function_.body, Code::reduce).empty();
    return reduces && !moves_or_shares && product(shape(largest)) > block_elements;
  }

  void choose_block(const Family* largest) {
    if (function_.body.warps > 0) return;
    const Op* grid = find_grid(function_);
    int warps = grid != nullptr ? static_cast<int>(grid->attributes[grid_threads] / warp_size) : 0;
    int blocks = grid != nullptr ? static_cast<int>(grid->attributes[grid_blocks]) : 0;
    if (blocks > target_.cluster_blocks) {
      fail_at(grid->where, "this grid asks for clusters of ", blocks, " blocks, and ", target_.name, " has at most ",
              target_.cluster_blocks);
    }
    bool chooses_cluster = blocks == 0 && warps == 0 && largest != nullptr && suits_cluster(*largest);
    if (largest != nullptr && (chooses_cluster || blocks > 1)) {
      ClusterShape cluster =
          suitable_cluster(pattern(*largest), std::max(blocks, 1), blocks > 0 ? blocks : target_.cluster_blocks, warps);
      function_.blocks = cluster.blocks;
      function_.resident_blocks = 1;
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

  /// Larger first; among equals, loads, then stores, then neither.
  std::pair<int64_t, int> weight(const Family& family) const {
    int kind = 0;
    for (const Op* op : family.accesses) kind = std::max(kind, op->code == Code::load ? 2 : 1);
    return {product(shape(family)), kind};
  }

  /// Of the accesses that have most to lose: those that step through memory, in many wide vectors, of many bytes.
  AccessPattern pattern(const Family& family) const {
    std::vector<AccessPattern> patterns;
    patterns.reserve(family.accesses.size());
    for (const Op* op : family.accesses) patterns.push_back(AccessPattern::of(function_, *op, contiguity_));
    AccessPattern best = AccessPattern::dense(shape(family), 4);
    std::tuple<bool, bool, int64_t, int> best_merit{false, false, 0, 0};
    // Where registers are rationed a store gets no layout of its own, and one that is narrower than its layout wastes
    // sectors.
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
      std::tuple merit{!repeats, !function_.rations_registers() || each.vector_width() <= widest_harmless,
                       each.vector_width() * std::count_if(patterns.begin(), patterns.end(), runs_alike),
                       each.element_bytes};
      if (merit <= best_merit) continue;
      best = each;
      best_merit = merit;
    }
    return best;
  }

  void spread_from(Family& seed) {
    // A free operation is no bargain if it piles a larger tile onto a few threads.
    int most_registers = std::max(distribution(seed)->registers(), 16);
    std::deque<Family*> reached{&seed};
    auto reach = [&](Family& family, const std::optional<Distribution>& found) {
      if (!found || distribution(family) || found->registers() > most_registers) return;
      assign(family, *found);
      reached.push_back(&family);
    };
    for (; !reached.empty(); reached.pop_front()) {
      for (const Op* link : reached.front()->links) {
        Family &operand = families_.of(link->operands[0]), &result = families_.of(link->result());
        if (const auto& known = distribution(operand)) reach(result, free_result(function_, *link, *known));
        if (const auto& known = distribution(result)) reach(operand, free_operand(function_, *link, *known));
      }
    }
  }

  Function& function_;
  const Target& target_;
  std::vector<Contiguity> contiguity_;
  Families families_;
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
