#include "passes/infer/infer_layouts.h"

#include <algorithm>
#include <deque>

#include "ir/builder.h"
#include "passes/infer/coalesced.h"
#include "passes/infer/families.h"
#include "passes/infer/rules.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;
using Family = Families::Family;

/// Stores and reductions work on registers, so a recomputable tile that reaches one is given some.
void materialise_operands(Function& function) {
  edit_in_place(function, [&](Builder& builder, Op& op) {
    bool writes = effect_of(op.code) == Effect::writes;
    if (writes || op.code == Code::reduce || op.code == Code::scan || op.code == Code::shuffle) {
      Value& tile = op.operands[writes ? 3 : 0];
      if (function[tile].recomputable && !function.shape(tile).empty()) {
        tile = builder.append(Code::convert, {tile}, {}, {function.type(tile)}).result();
      }
    }
    builder.keep(op);
  });
}

class Inference {
 public:
  explicit Inference(Function& function)
      : function_(function), contiguity_(analyse_contiguity(function)), families_(function) {}

  void run() {
    std::vector<Family*> order = families_.all();
    std::stable_sort(order.begin(), order.end(), [&](Family* a, Family* b) { return weight(*a) > weight(*b); });
    const Op* grid = find_grid(function_);
    int& warps = function_.body.warps;
    warps = grid != nullptr ? static_cast<int>(grid->attributes[0] / warp_size) : 0;
    if (warps == 0) warps = order.empty() ? 1 : suitable_warps(pattern(*order[0]), order[0]->span_limits);
    for (const Op* op : thread_level_ops(function_)) {
      for (Value result : op->results) {
        if (!Families::has_family(function_, result)) continue;
        Distribution own = Distribution::everywhere(function_.shape(result), warps);
        for (Value member : families_.of(result).members) function_[member].distribution = own;
      }
    }
    for (Family* family : order) {
      if (!distribution(*family)) spread_from(*family, coalesced(pattern(*family), {warps, family->span_limits}));
    }
  }

 private:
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

  /// Of the access that has most to lose: one that steps through memory, in wide vectors, of many bytes.
  AccessPattern pattern(const Family& family) const {
    AccessPattern best = AccessPattern::dense(shape(family), 4);
    std::tuple<bool, int64_t, int> best_merit{false, 0, 0};
    for (const Op* op : family.accesses) {
      AccessPattern each = AccessPattern::of(function_, *op, contiguity_);
      bool repeats = std::any_of(each.offsets.axes.begin(), each.offsets.axes.end(),
                                 [](Contiguity::Axis axis) { return axis.run > 1 && axis.stride == 0; });
      std::tuple merit{!repeats, each.vector_width(), each.element_bytes};
      if (merit <= best_merit) continue;
      best = each;
      best_merit = merit;
    }
    return best;
  }

  void spread_from(Family& seed, const Distribution& chosen) {
    // A free operation is no bargain if it piles a larger tile onto a few threads.
    int most_registers = std::max(chosen.registers(), 16);
    std::deque<Family*> reached;
    auto reach = [&](Family& family, const std::optional<Distribution>& found) {
      if (!found || distribution(family) || found->registers() > most_registers) return;
      for (Value member : family.members) function_[member].distribution = found;
      reached.push_back(&family);
    };
    for (reach(seed, chosen); !reached.empty(); reached.pop_front()) {
      for (const Op* link : reached.front()->links) {
        Family &operand = families_.of(link->operands[0]), &result = families_.of(link->result());
        if (const auto& known = distribution(operand)) reach(result, free_result(function_, *link, *known));
        if (const auto& known = distribution(result)) reach(operand, free_operand(function_, *link, *known));
      }
    }
  }

  Function& function_;
  std::vector<Contiguity> contiguity_;
  Families families_;
};

void check_register_budget(const Function& function, const Target& target) {
  int budget = std::min(target.thread_registers, target.block_registers / function.threads());
  walk(function.body, [&](const Op& op) {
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
  materialise_operands(function);
  Inference(function).run();
  check_register_budget(function, target);
}

}  // namespace tegula::passes
