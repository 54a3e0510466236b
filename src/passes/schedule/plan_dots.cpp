#include "passes/schedule/plan_dots.h"

#include <algorithm>
#include <bit>

#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "passes/analysis/families.h"
#include "passes/analysis/registers.h"
#include "passes/schedule/operands.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t warpgroup_rows = 64, max_warpgroups = 4, max_instruction_width = 256;

struct DotPlan {
  Op* op;
  std::array<Loaded, 2> sources;
  /// Of a @ b, as the tensor cores see it.
  Shape shape;
  bool transposes = false;
  DotUnit unit = DotUnit::fma;
  std::string why_not_wgmma = {};
};
/// Dots whose results have one layout.
using Siblings = std::vector<DotPlan*>;

int64_t largest_factor(int64_t number, int64_t limit) {
  while (number % limit != 0) --limit;
  return limit;
}

class Planner {
 public:
  Planner(Function& function, const Target& target)
      : function_(function), target_(target), options_(grid_options(function)), families_(function) {
    std::vector<Contiguity> contiguity = analyse_contiguity(function);
    std::set<Value> inputs = find_inputs(function);
    for (Op* op : find_all(function.body, Code::dot)) {
      auto dot = op->as<Dot>();
      DotPlan& plan = plans_.emplace_back(DotPlan{
          op,
          {trace_to_load(function, dot.a, contiguity, inputs), trace_to_load(function, dot.b, contiguity, inputs)},
          function.shape(op->result())});
      DType dtype = function.dtype(dot.a);
      if (dtype != f32 || dot.tf32) plan.unit = DotUnit::mma;
      siblings_[family_behind(op->result())].push_back(&plan);
      operand_families_.insert({family_behind(dot.a), family_behind(dot.b)});
      votes_to_transpose_[family_behind(dot.a)] += is_transposed(dot.a) ? 1 : -1;
    }
  }

  void run() {
    spread_over_cluster();
    if (target_.wgmma || target_.capability == 90) choose_wgmma();
    bool has_wgmma = any_on(DotUnit::wgmma);
    // The consumers beside a producer are whole warpgroups.
    if (!has_wgmma) function_.body.warps = std::max(warps_for_mma(), has_own_rings(function_) ? warpgroup_warps : 1);
    if (has_wgmma || wants_producers_for_mma()) function_.schedule.producer_warps = warpgroup_warps;
    // A result keeps the tensor cores' layout if it may meet theirs, or leave through `stage_stores`.
    alternates_lanes_ = is_all_fma() && !has_own_rings(function_);
    std::map<const Op*, const DotPlan*> by_op;
    for (const DotPlan& plan : plans_) by_op[plan.op] = &plan;
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::dot) apply(builder, *by_op.at(&op));
      builder.keep(op);
    });
    remove_dead_code(function_);
  }

 private:
  using Family = const Families::Family*;

  /// The family that `tile` comes from by movements. Null if it is recomputable.
  Family family_behind(Value tile) {
    const Op* op = function_[tile].definition;
    if (op != nullptr && is_movement(op->code)) return family_behind(source_of(*op));
    return Families::has_family(function_, tile) ? &families_.of(tile) : nullptr;
  }

  /// Whether an odd number of transposes lies between the tile and its `family_behind`.
  bool is_transposed(Value tile) const {
    const Op* op = function_[tile].definition;
    if (op == nullptr || !is_movement(op->code)) return false;
    return (op->code == Code::permute && op->as<Permute>().axes == Shape{1, 0}) != is_transposed(source_of(*op));
  }

  bool is_wide(const DotPlan& plan) const { return function_.dtype(plan.op->result()) == f64; }

  bool any_on(DotUnit unit) const { return std::ranges::count(plans_, unit, &DotPlan::unit) > 0; }
  bool is_all_fma() const { return !any_on(DotUnit::mma) && !any_on(DotUnit::wgmma); }

  /// Among the dots on this unit, if there are any, and otherwise among all.
  const Shape& largest(DotUnit unit) const {
    return std::ranges::max_element(
               plans_, {}, [&](const DotPlan& plan) { return std::pair(plan.unit == unit, product(plan.shape)); })
        ->shape;
  }

  void spread_over_cluster() {
    if (options_.blocks > target_.cluster_blocks) {
      fail_at(find_grid(function_)->where, "this grid asks for clusters of ", options_.blocks, " blocks, and ",
              target_.name, " has at most ", target_.cluster_blocks);
    }
    function_.schedule.blocks = std::max(options_.blocks, 1);
  }

  /// What keeps the whole kernel from having producer warps, if anything does.
  const char* why_no_producers() const {
    if (options_.generic_dots) return "the grid asks for generic_dots";
    if (function_.schedule.is_frugal) return "its stages did not fit in shared memory";
    return options_.blocks > 1 ? "its tiles are spread over a cluster" : nullptr;
  }

  const char* why_not_wgmma(const DotPlan& plan, bool transposes) const {
    if (plan.unit == DotUnit::fma) return "its type does not suit the tensor cores";
    if (is_wide(plan)) return "it has no form for f64";
    if (!target_.wgmma) return "only the target sm_90a has it, and not sm_90";
    if (2 * plan.shape[transposes ? 1 : 0] <= warpgroup_rows)
      return "it has 32 rows or fewer, and cannot work transposed";
    for (const Loaded& source : plan.sources) {
      if (source.load != nullptr && !source.copies_asynchronously)
        return "an operand's rows do not start at multiples of 4 bytes, or have no stride of 1";
    }
    // The other operand can be transposed on its way through registers.
    int side = transposes ? 0 : 1;
    if (plan.sources[side].load != nullptr && !plan.sources[side].suits_wgmma(function_, side))
      return "its second operand has elements of 8 or 32 bits, and no stride of 1 along K";
    return options_.wgmma ? why_no_producers() : "the grid turns it off";
  }

  bool is_from_a_dot(Value operand) { return siblings_.contains(family_behind(operand)); }

  bool gains_by_transposing(const DotPlan& plan) {
    // Another dot's result is best left in the layout that it has.
    auto dot = plan.op->as<Dot>();
    if (is_from_a_dot(dot.a) || why_not_wgmma(plan, true) != nullptr) return false;
    bool is_only_b_computed = plan.sources[0].load != nullptr && plan.sources[1].load == nullptr;
    return (is_only_b_computed && !is_from_a_dot(dot.b)) || why_not_wgmma(plan, false) != nullptr;
  }

  void choose_wgmma() {
    for (const auto& [family, siblings] : siblings_) {
      auto gains = [&](const DotPlan* plan) { return gains_by_transposing(*plan); };
      auto is_free = [&](const DotPlan* plan) {
        return why_not_wgmma(*plan, true) == nullptr && !is_from_a_dot(plan->op->as<Dot>().a);
      };
      // A result that feeds other dots is worth more in their registers, the way round in which most of them take it.
      bool transposes = operand_families_.contains(family)
                            ? votes_to_transpose_[family] > 0 && std::ranges::all_of(siblings, is_free)
                            : std::ranges::all_of(siblings, gains);
      for (DotPlan* plan : siblings) {
        if (const char* reason = why_not_wgmma(*plan, transposes)) {
          plan->why_not_wgmma = reason;
          continue;
        }
        plan->unit = DotUnit::wgmma;
        plan->transposes = transposes;
        if (transposes) std::swap(plan->shape[0], plan->shape[1]);
      }
    }
    if (!any_on(DotUnit::wgmma)) return;
    const Shape& shape = largest(DotUnit::wgmma);
    int64_t slabs = ceil_div(shape[0], warpgroup_rows);
    int64_t groups = slabs <= 3 ? slabs * ceil_div(shape[1], max_instruction_width) : 2;
    function_.body.warps =
        static_cast<int>(options_.threads > 0 ? options_.threads / warp_size : groups * warpgroup_warps);
    if (const char* reason = why_not_these_warps()) withdraw_wgmma(reason);
  }

  /// With producer warps, a thread has fewer registers to start with. So these reasons hold for every dot at once.
  const char* why_not_these_warps() const {
    int warps = function_.body.warps;
    if (!are_whole_warpgroups(warps)) return "the block is not 128, 256, 384 or 512 threads";
    // ptxas wants room for one instruction even in the registers that a thread starts with, before the producer hands
    // any over.
    int64_t widest = std::min(max_instruction_width, 2 * (registers_at_entry(target_, warps) - 32));
    for (const DotPlan& plan : plans_) {
      if (plan.unit == DotUnit::wgmma &&
          round_up(ceil_div(plan.shape[1], warps / warpgroup_split(plan.shape)), 16) > widest)
        return "a product has too many columns for a thread's registers";
    }
    return nullptr;
  }

  static bool are_whole_warpgroups(int warps) {
    return warps % warpgroup_warps == 0 && warps <= max_warpgroups * warpgroup_warps;
  }

  void withdraw_wgmma(const char* reason) {
    for (DotPlan& plan : plans_) {
      if (plan.unit == DotUnit::wgmma)
        plan = {plan.op, plan.sources, function_.shape(plan.op->result()), false, DotUnit::mma, reason};
    }
  }

  static int64_t pieces_in(const Shape& shape) { return ceil_div(shape[0], slab_rows) * ceil_div(shape[1], slab_rows); }

  /// With no tile in more than half of a thread's registers.
  int64_t warps_to_hold_each_tile() const {
    int64_t bytes = 1;
    walk(function_.body, [&](const Op& op) {
      for (Value tile : op.results) {
        if (Families::has_family(function_, tile))
          bytes = std::max(bytes, product(function_.shape(tile)) * size_of(function_.dtype(tile)));
      }
    });
    return ceil_div(bytes, int64_t{warp_size} * 4 * (target_.thread_registers / 2 + 1));
  }

  int warps_for_mma() {
    if (options_.threads > 0) return options_.threads / warp_size;
    int64_t pieces = ceil_div(pieces_in(largest(DotUnit::unplanned)), function_.schedule.blocks);
    int64_t warps = pieces >= 64  ? 8
                    : pieces >= 4 ? 4
                                  : std::min<int64_t>(ceil_div(largest(DotUnit::unplanned)[0], slab_rows), 2);
    int64_t least_warps = warps_to_hold_each_tile();
    // If a result that feeds another dot is too small to give every warp a piece, it must pass through shared memory,
    // while those warps idle.
    for (const DotPlan& plan : plans_) {
      bool feeds_a_dot = operand_families_.contains(family_behind(plan.op->result()));
      while (feeds_a_dot && warps > pieces_in(plan.shape) && warps / 2 >= least_warps) warps /= 2;
    }
    return static_cast<int>(warps);
  }

  /// On a chip that has TMA and no wgmma. There is no `setmaxnreg`, so the sums must fit in the registers at entry.
  bool wants_producers_for_mma() const {
    constexpr int64_t operand_registers = 64;
    int warps = function_.body.warps;
    if (!target_.tma || (target_.wgmma && options_.wgmma) || why_no_producers() != nullptr ||
        !are_whole_warpgroups(warps))
      return false;
    if (product(largest(DotUnit::mma)) / function_.threads() + operand_registers > registers_at_entry(target_, warps))
      return false;
    return std::ranges::any_of(plans_, [&](const DotPlan& plan) {
      if (is_wide(plan)) return false;
      auto suits_tma = [&](int side) {
        return plan.sources[side].suits_wgmma(function_, side) && plan.sources[side].load->as<Load>().tma;
      };
      return plan.unit == DotUnit::mma && 2 * plan.shape[0] > warpgroup_rows && (suits_tma(0) || suits_tma(1));
    });
  }

  /// The warps down a wgmma's result.
  int64_t warpgroup_split(const Shape& shape) const {
    return warpgroup_warps * largest_factor(function_.body.warps / warpgroup_warps, ceil_div(shape[0], warpgroup_rows));
  }

  /// Square shares read least from shared memory. A first operand in registers is best not repeated.
  int64_t warp_split(const Shape& shape) const {
    int64_t warps = function_.body.warps, rows = ceil_div(shape[0], function_.schedule.blocks);
    bool has_register_operand =
        std::ranges::any_of(plans_, [](const DotPlan& plan) { return plan.sources[0].load == nullptr; });
    // For FMA, it is a thread's share that counts. It has an eighth of its warp's rows, but a quarter of the columns.
    auto cost = [&](int64_t down) {
      return ceil_div(rows, slab_rows * down) + (is_all_fma() ? 2 : 1) * ceil_div(shape[1], slab_rows * warps / down);
    };
    int64_t best = largest_factor(warps, ceil_div(rows, slab_rows));
    for (int64_t down = best; down > 0 && !has_register_operand; --down) {
      if (warps % down == 0 && cost(down) < cost(best)) best = down;
    }
    return best;
  }

  Value transposed(Builder& builder, Value matrix) {
    return builder.move(Permute{matrix, {1, 0}}, permuted(function_.shape(matrix), {1, 0}));
  }

  void apply(Builder& builder, const DotPlan& plan) {
    auto dot = plan.op->as<Dot>();
    const Siblings& siblings = siblings_.at(family_behind(plan.op->result()));
    bool needs_warpgroups = std::ranges::count(siblings, DotUnit::wgmma, &DotPlan::unit) > 0;
    dot.unit = plan.unit;
    dot.warps_down = needs_warpgroups ? warpgroup_split(plan.shape) : warp_split(plan.shape);
    dot.warps_across = function_.body.warps / dot.warps_down;
    dot.depth = function_.shape(dot.a)[1];
    dot.transposes_result = plan.transposes;
    dot.alternates_lanes = alternates_lanes_;
    dot.why_not_wgmma = plan.why_not_wgmma;
    if (plan.transposes) {
      Value a = transposed(builder, dot.b);
      dot.b = transposed(builder, dot.a);
      dot.a = a;
      std::swap(dot.a_keeps_edges, dot.b_keeps_edges);
    }
    plan.op->become(dot);
    if (!plan.why_not_wgmma.empty())
      function_.remark(plan.op->where, "this dot does not use wgmma, because ", plan.why_not_wgmma);
  }

  Function& function_;
  const Target& target_;
  Grid options_;
  Families families_;
  std::deque<DotPlan> plans_;
  std::map<Family, Siblings> siblings_;
  /// Those from which some dot takes an operand.
  std::set<Family> operand_families_;
  /// How many more dots take a family as their first operand transposed than as it is.
  std::map<Family, int> votes_to_transpose_;
  bool alternates_lanes_ = false;
};

}  // namespace

void plan_dots(Function& function, const Target& target) {
  if (!find_all(function.body, Code::dot).empty()) Planner(function, target).run();
}

}  // namespace tegula::passes
