#include "passes/layouts/infer_layouts.h"

#include <algorithm>
#include <bit>

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "passes/analysis/registers.h"
#include "passes/layouts/candidates.h"
#include "passes/layouts/defer_reductions.h"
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
    case Code::scan:
      return op.edit<Scan>([&](Scan& form) { std::ranges::transform(form.tiles, form.tiles.begin(), replace); });
    case Code::pick: return op.edit<Pick>([&](Pick& form) { form.tile = replace(form.tile); });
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

/// The ways to keep an axis close together, so that work along it takes fewer shuffles and barriers, or fewer copies.
constexpr std::array<AxisLimit, 9> tighter_limits{{{.lanes = 32, .stays_in_warp = true},
                                                   {.stays_in_warp = true, .run = 8},
                                                   {.run = 4},
                                                   {.run = 8},
                                                   {.lanes = 8, .stays_in_warp = true},
                                                   {.lanes = 4, .stays_in_warp = true},
                                                   {.lanes = 1, .stays_in_warp = true},
                                                   {.lanes = 1},
                                                   {}}};

class Search {
 public:
  Search(const Function& function, const Families& families, const Target& target)
      : function_(function),
        families_(families),
        target_(target),
        options_(grid_options(function)),
        contiguity_(analyse_contiguity(function)),
        maker_(function, families, contiguity_),
        given_warps_(function.body.warps > 0 ? function.body.warps : options_.threads / warp_size) {}

  Layouts run() {
    best_ = usual_candidate();
    Layouts usual = maker_.make(best_);
    std::vector<int> axes = contested_axes();
    for (const Op* scan : find_all(function_.body, Code::scan))
      scanned_axes_.insert(class_of(scan->result(), scan->as<Scan>().axis));
    if (axes.empty() && (given_warps_ > 0 || is_small(usual))) return usual;
    pricer_.emplace(function_, families_, contiguity_, find_deferrable_reductions(function_), target_);
    LayoutPricer::Price price = pricer_->price(usual);
    double usual_cycles = cycles_of(price), memory_cycles = price.memory_cycles;
    double worthwhile = usual_cycles * target_.thresholds.worthwhile_share;
    if (memory_cycles > worthwhile) return usual;
    least_cycles_ = usual_cycles;
    tried_.push_back(usual);
    // One choice can make another one worth changing, so there is a second round.
    if (try_changes(axes)) try_changes(axes);
    if (best_.warps < usual.warps) worthwhile = usual_cycles * target_.thresholds.worthwhile_share_of_smaller_blocks;
    return least_cycles_ < worthwhile ? maker_.make(best_) : usual;
  }

 private:
  /// Layouts that would be refused lose to any that would not, but are still told apart, so that the search finds its
  /// way out.
  static double cycles_of(const LayoutPricer::Price& price) { return price.cycles * (price.fits ? 1 : 1e6); }

  const Family& largest() const { return *maker_.order().front(); }

  int warps_for(const Candidate& candidate) const {
    if (given_warps_ > 0 || maker_.order().empty()) return std::max(given_warps_, 1);
    return suitable_warps(maker_.pattern(largest(), 1), LayoutMaker::limits(largest(), candidate), only_moves_data());
  }

  /// With no reduction, scan or loop, a thread holds little besides what it has loaded.
  bool only_moves_data() const {
    return std::ranges::all_of(std::array{Code::reduce, Code::scan, Code::loop},
                               [&](Code code) { return find_all(function_.body, code).empty(); });
  }

  /// A reduced tile may be spread over a cluster, since only partial results then pass between blocks.
  bool may_choose_cluster() const {
    bool has_buffer = false;
    walk(function_.body, [&](const Op& op) { has_buffer = has_buffer || is_buffer(op.code); });
    return options_.blocks == 0 && given_warps_ == 0 && !has_buffer &&
           !find_all(function_.body, Code::reduce).empty() &&
           product(function_.shape(largest().members[0])) > target_.thresholds.long_row_elements;
  }

  Candidate usual_candidate() const {
    if (function_.body.warps > 0) return {function_.body.warps, function_.schedule.blocks};
    if (options_.blocks > target_.cluster_blocks) {
      fail_at(find_grid(function_)->where, "this grid asks for clusters of ", options_.blocks, " blocks, and ",
              target_.name, " has at most ", target_.cluster_blocks);
    }
    if (maker_.order().empty() || (options_.blocks <= 1 && !may_choose_cluster())) return {warps_for({})};
    int most_blocks = options_.blocks > 0 ? options_.blocks : target_.cluster_blocks;
    auto [blocks, warps] =
        suitable_cluster(maker_.pattern(largest(), most_blocks), LayoutMaker::limits(largest(), {}),
                         std::max(options_.blocks, 1), most_blocks, given_warps_, target_.thresholds);
    return {warps, blocks};
  }

  /// Whether no tile comes near to filling a thread's registers.
  bool is_small(const Layouts& layouts) const {
    constexpr int few_registers = 32;
    return std::ranges::all_of(layouts.of_family,
                               [](const auto& layout) { return layout->registers() <= few_registers; });
  }

  /// The classes of the axes along which the heaviest tiles are reduced, scanned or broadcast.
  std::vector<int> contested_axes() const {
    constexpr size_t most_axes = 4;
    std::set<int> contested;
    walk(function_.body, [&](const Op& op) {
      if (op.code == Code::reduce) contested.insert(class_of(op.as<Reduce>().tile, op.as<Reduce>().axis));
      if (op.code == Code::scan) contested.insert(class_of(op.result(), op.as<Scan>().axis));
      if (op.code == Code::pick && !op.as<Pick>().indices) contested.insert(class_of(op.result(), op.as<Pick>().axis));
      if (op.code != Code::broadcast || !Families::has_family(function_, source_of(op))) return;
      const Shape& from = function_.shape(source_of(op));
      for (int axis = 0; axis < std::ssize(from); ++axis) {
        if (from[axis] == 1) contested.insert(class_of(op.result(), axis));
      }
    });
    Layouts fixed = maker_.fixed(best_.warps, best_.blocks);
    std::vector<int> axes;
    for (const Family* family : maker_.order()) {
      const Shape& shape = function_.shape(family->members[0]);
      for (size_t axis = shape.size(); !fixed.of_family[family->number] && axis-- > 0;) {
        bool is_open = shape[axis] > 1 && family->span_limits[axis] > 1 && axes.size() < most_axes;
        if (is_open && contested.erase(family->axis_classes[axis]) > 0) axes.push_back(family->axis_classes[axis]);
      }
    }
    return axes;
  }

  int class_of(Value tile, int axis) const { return families_.of(tile).axis_classes[axis]; }

  /// Returns whether it is the best so far.
  bool consider(const Candidate& candidate) {
    // A layout that puts a large tile in a few threads is hopeless, and slow to price.
    Layouts layouts = maker_.make(candidate);
    int registers = layouts.of_family[largest().number]->registers();
    bool is_hopeless =
        registers > 2 * target_.thread_registers && registers >= tried_[0].of_family[largest().number]->registers();
    if (is_hopeless || std::ranges::count(tried_, layouts) > 0) return false;
    double cycles = cycles_of(pricer_->price(tried_.emplace_back(std::move(layouts))));
    if (candidate.warps > tried_[0].warps) cycles *= target_.thresholds.larger_block_factor;
    if (cycles >= least_cycles_) return false;
    best_ = candidate;
    least_cycles_ = cycles;
    return true;
  }

  bool try_axis(int axis) {
    bool improved = false;
    const Candidate start = best_;
    for (const AxisLimit& limit : tighter_limits) {
      if (limit.run > 1 && !scanned_axes_.contains(axis)) continue;
      Candidate candidate = start;
      candidate.limits[axis] = limit;
      improved |= consider(candidate);
      // The axis may have been what kept the block's warps busy.
      candidate.warps = std::min(warps_for(candidate), start.warps);
      if (candidate.warps != start.warps) improved |= consider(candidate);
    }
    return improved;
  }

  bool try_block_sizes() {
    bool improved = false;
    auto consider_block = [&](int warps, int blocks) {
      Candidate candidate = best_;
      candidate.warps = warps;
      candidate.blocks = blocks;
      bool is_better = warps >= 1 && warps <= max_block_warps && consider(candidate);
      improved |= is_better;
      return is_better;
    };
    if (options_.blocks == 0 && best_.blocks > 1)
      consider_block(std::min<int>(std::bit_ceil<unsigned>(best_.warps * best_.blocks), max_block_warps), 1);
    while (consider_block(best_.warps / 2, best_.blocks)) continue;
    while (consider_block(best_.warps * 2, best_.blocks)) continue;
    return improved;
  }

  /// If the largest tile is reduced across its vectors, each element of a vector needs shuffles of its own. Narrower
  /// vectors leave a thread fewer results, and more of the elements of each.
  bool try_narrower_vectors() {
    bool works_across = std::ranges::any_of(find_all(function_.body, Code::reduce), [&](const Op* op) {
      auto reduce = op->as<Reduce>();
      return &families_.of(reduce.tile) == &largest() &&
             reduce.axis != maker_.pattern(largest(), best_.blocks).axes_by_stride()[0];
    });
    // The cost model is too rough on scans between warps, which narrower vectors would lead to.
    if (!works_across || !scanned_axes_.empty()) return false;
    bool improved = false;
    const Candidate start = best_;
    for (int bytes = vector_bytes / 2; bytes >= 4; bytes /= 2) {
      Candidate candidate = start;
      candidate.widest_bytes = bytes;
      improved |= consider(candidate);
    }
    return improved;
  }

  bool try_changes(const std::vector<int>& axes) {
    bool improved = try_narrower_vectors();
    for (int axis : axes) improved |= try_axis(axis);
    Candidate narrower = best_;
    narrower.shares_out = true;
    improved |= consider(narrower);
    if (given_warps_ == 0) improved |= try_block_sizes();
    return improved;
  }

  static constexpr int max_block_warps = 32;

  const Function& function_;
  const Families& families_;
  const Target& target_;
  Grid options_;
  std::vector<Contiguity> contiguity_;
  LayoutMaker maker_;
  /// By the author, by `threads` or by the dots. 0 leaves the choice open.
  int given_warps_;
  std::optional<LayoutPricer> pricer_;
  std::vector<Layouts> tried_;
  /// The classes of the axes along which runs save shuffles.
  std::set<int> scanned_axes_;
  Candidate best_;
  double least_cycles_ = 0;
};

/// The first tile that alone takes more registers than a thread has, or null.
Value first_oversized_tile(const Function& function, const Target& target) {
  Value found;
  walk(function.body, [&](const Op& op) {
    for (Value result : op.results) {
      if (!found && registers_of(function, result) > register_budget(target, function.threads()) &&
          !is_made_of_broadcasts(function, result))
        found = result;
    }
  });
  return found;
}

void choose_layouts(Function& function, const Families& families, const Target& target) {
  Layouts chosen = Search(function, families, target).run();
  function.body.warps = chosen.warps;
  function.schedule.blocks = chosen.blocks;
  for (const Family* family : families.all()) {
    for (Value member : family->members) function[member].distribution = chosen.of_family[family->number];
  }
}

}  // namespace

void infer_layouts(Function& function, const Target& target) {
  separate_families(function);
  Families families(function);
  auto given = std::pair(function.body.warps, function.schedule.blocks);
  choose_layouts(function, families, target);
  if (!first_oversized_tile(function, target)) return;
  // An axis is kept in few threads so that its slices are free, but that is only a choice.
  families.lift_span_limits();
  std::tie(function.body.warps, function.schedule.blocks) = given;
  choose_layouts(function, families, target);
  if (Value tile = first_oversized_tile(function, target)) {
    fail_at(function[tile].definition->where, "a tile of ", describe(function.dtype(tile), function.shape(tile)),
            " takes ", registers_of(function, tile), " registers in each of ", function.threads(),
            " threads, and a thread has ", register_budget(target, function.threads()),
            "; use smaller tiles, and a range over them");
  }
}

}  // namespace tegula::passes
