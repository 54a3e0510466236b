#include "passes/analysis/layout_cost.h"

#include <algorithm>
#include <cmath>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/formula.h"
#include "ir/movement.h"
#include "passes/analysis/coalesced.h"
#include "passes/analysis/layout_rules.h"
#include "passes/analysis/registers.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

// Latencies, in cycles.
constexpr double load_latency = 600, barrier_latency = 50, shuffle_latency = 25;
/// A multiprocessor starts a block at most this often.
constexpr double block_start = 150;
/// How long a warp takes over each instruction when it has a scheduler to itself.
constexpr double cycles_per_instruction = 2;
/// An atomic update of a sector takes L2 about this many times as long as a load of it.
constexpr double atomic_factor = 3;
/// A gather mostly wants one sector of a pair, and finds it in L2.
constexpr double gathered_share = 0.25;
/// Sectors that a warp uses only in part are mostly shared with its neighbours, and so come from L2, which is faster.
constexpr double l2_share = 0.55;
/// The grid's size is unknown, so no more of its indices than this are counted on to share a multiprocessor.
constexpr double most_resident_indices = 16;
/// Each register that a thread holds leaves fewer warps to hide the waits that the model does not count.
constexpr double stalls_per_register = 0.001;
/// What a thread holds beside tiles.
constexpr double other_registers = 24;

double iterations_of(const Function& function, const Op& op, const Thresholds& limits) {
  if (is_ragged(function, op)) return limits.ragged_iterations;
  // A wait for another block, or a retry of an update, mostly ends at once.
  if (stop_condition(op) && !find_all(op.body(), Code::atomic).empty()) return 1;
  auto loop = op.as<Loop>();
  std::optional<Number> begin = function.constant(loop.begin), end = function.constant(loop.end);
  if (!begin || !end || end->bits == endless) return limits.usual_iterations;
  return std::max((static_cast<double>(end->bits) - static_cast<double>(begin->bits)) / static_cast<double>(loop.step),
                  1.0);
}

double parts_above_lanes(const Distribution& layout, int axis) {
  return static_cast<double>(layout.parts(Level::warps, axis) * layout.parts(Level::blocks, axis));
}

double shuffle_rounds(const Distribution& layout, int axis) { return std::log2(layout.parts(Level::lanes, axis)); }

/// The operations that give the other tiles of a scan or a reduction share the formula's work.
Cost share_of(const Formula& formula) {
  Cost cost;
  for (const Formula::Step& step : formula.steps) cost += arithmetic_cost(step.code, formula.operand_type(step));
  return cost * (1.0 / static_cast<double>(formula.results.size()));
}

/// How many segments' totals a thread gathers in a scan across warps.
double gathered_totals(const Distribution& layout, int axis) {
  int64_t segments = layout.padded_extent(axis) / segment_length(layout, axis);
  int64_t rows = layout.registers() / layout.parts(Level::registers, axis);
  if (segments > max_partials_in_registers) segments = ceil_div(segments, layout.parts(Level::lanes, axis));
  return static_cast<double>(rows * segments);
}

bool agree_from(Level first, const Distribution& a, const Distribution& b) {
  return std::ranges::all_of(thread_levels,
                             [&](Level level) { return level < first || a.digits()[level] == b.digits()[level]; });
}

}  // namespace

int64_t segment_length(const Distribution& layout, int axis) {
  int64_t length = layout.padded_extent(axis);
  for (Level level : levels_above_lanes) {
    for (const Digit& digit : layout.digits()[level]) {
      if (digit.axis == axis) length = std::min(length, digit.stride);
    }
  }
  return length;
}

int64_t column_results(const Distribution& source, int axis, DType dtype) {
  // If neighbouring lanes lie along the axis, the better cure for many results is a layout with a row in each warp.
  bool reduces_columns = source.parts(Level::lanes, axis) > 1 && source.digits()[Level::lanes][0].axis != axis;
  // Bools are reduced by a vote.
  if (!reduces_columns || parts_above_lanes(source, axis) == 1 || dtype == boolean) return 1;
  return source.registers() / source.parts(Level::registers, axis);
}

bool scatters_results(const Distribution& source, int axis, DType dtype) {
  return column_results(source, axis, dtype) % 2 == 0;
}

void LayoutPricer::Work::add(const Work& other, double times) {
  cost += other.cost * times;
  waits += other.waits * times;
}

LayoutPricer::LayoutPricer(const Function& function, const Families& families,
                           const std::vector<Contiguity>& contiguity, std::set<const Op*> deferred,
                           const Target& target)
    : function_(function),
      families_(families),
      contiguity_(contiguity),
      deferred_(std::move(deferred)),
      target_(target),
      held_(find_held_tiles(function)),
      arithmetic_(families.all().size()),
      widest_(families.all().size()) {
  survey(function.body, 1, 1);
  for (const Families::Family* family : families.all()) {
    for (Value tile : family->members) {
      int& widest = widest_[family->number];
      // Offsets have 64 bits here, but fit in a word, or are sums that take no registers.
      int bytes = size_of(function.dtype(tile));
      widest = std::max(widest, bytes > 4 && is_made_of_broadcasts(function, tile) ? 4 : bytes);
    }
  }
}

void LayoutPricer::survey(const Region& region, double runs, double outer_runs) {
  most_runs_ = std::max(most_runs_, runs);
  if (std::ranges::count(region.ops, Code::load, &Op::code) > 0) load_rounds_ += runs;
  for (const Op* op : region.ops) {
    for (const Region& inner : op->regions) {
      if (op->code == Code::loop) survey(inner, runs * iterations_of(function_, *op, target_.thresholds), runs);
      if (op->code != Code::loop) survey(inner, runs, outer_runs);
    }
    bool gives_tile = op->results.size() == 1 && Families::has_family(function_, op->result());
    if (is_elementwise(op->code)) {
      (gives_tile ? arithmetic_[families_.of(op->result()).number] : uniform_) +=
          arithmetic_cost(function_, *op) * runs;
    } else if (op->code == Code::dot) {
      double operations = 2 * static_cast<double>(product(function_.shape(op->result())) * op->as<Dot>().depth);
      const Card& card = target_.card;
      dots_.tensor_cores += runs * operations / card.tensor_operations * card.multiprocessors * card.cycles;
    } else if (is_access(op->code) ? Families::has_family(function_, Access(*op).data)
                                   : op->code == Code::reduce || op->code == Code::scan || op->code == Code::pick ||
                                         is_movement(op->code)) {
      if (is_access(op->code) || Families::has_family(function_, op->operands.front()))
        moves_.push_back({op, runs, outer_runs});
    }
  }
}

double LayoutPricer::words(Value tile) const {
  return Families::has_family(function_, tile)
             ? std::ceil(layout(tile).registers() * size_of(function_.dtype(tile)) / 4.0)
             : 1;
}

LayoutPricer::Work LayoutPricer::global_access(const Op& op, const Distribution& held) {
  auto& known = known_accesses_[&op];
  auto found = std::ranges::find(known, held, &std::pair<Distribution, Work>::first);
  if (found != known.end()) return found->second;
  Access access(op);
  AccessPattern pattern = AccessPattern::of(function_, op, contiguity_);
  if (held.shape() != pattern.shape) pattern = pattern.merged();
  GlobalCost counts = pattern.cost(held, access.writes);
  double loaded_words = held.registers() * pattern.element_bytes / 4.0;
  const Card& card = target_.card;
  double cycles_per_pair = 64 / card.bytes * card.multiprocessors * card.cycles * (access.atomic ? atomic_factor : 1);
  if (pattern.is_gathered) cycles_per_pair *= gathered_share;
  // Each instruction has an address and a mask, and a load's registers are zeroed first. Warps that hold copies find
  // their data in L1.
  Cost cost =
      plain_instruction * (3 * static_cast<double>(counts.instructions) + (access.writes ? 0 : loaded_words / 2));
  cost.load_store = std::max(static_cast<double>(counts.cache_lines), loaded_words / 2);
  double pairs = static_cast<double>(counts.sector_pairs) / parts_above_lanes(held, Digit::no_axis);
  if (!pattern.is_gathered && !access.atomic) {
    auto bytes = static_cast<double>(product(pattern.shape) * pattern.element_bytes);
    double used = bytes / 64 / static_cast<double>(held.count(Level::warps) * held.count(Level::blocks));
    pairs = std::clamp(used, pairs * l2_share, pairs);
  }
  cost.memory = pairs * cycles_per_pair;
  return known.emplace_back(held, Work{cost}).second;
}

LayoutPricer::Work LayoutPricer::access(const Op& op) {
  Access access(op);
  if (function_.type(access.memory).space != Space::global) return {shared_word * words(access.data)};
  Work direct = global_access(op, layout(access.data));
  bool is_coalesced = direct.cost.load_store <= 2 * words(access.data);
  if (is_coalesced || layouts_->blocks > 1 || !function_[access.offsets].recomputable) return direct;
  // `coalesce_accesses` may give it a layout of its own.
  Distribution own = coalesced(AccessPattern::of(function_, op, contiguity_).merged(), {layouts_->warps});
  Work converted = global_access(op, own);
  converted.add({shared_word * (2 * words(access.data)) + barrier_instruction * 2, 2 * barrier_latency}, 1);
  return converted.cost.cycles() < direct.cost.cycles() ? converted : direct;
}

void LayoutPricer::reduction(const Weighted& weighted, Work& total) const {
  auto reduce = weighted.op->as<Reduce>();
  const Distribution& from = layout(reduce.tile);
  Cost combine = reduce.is_own() ? share_of(Formula::of(function_, reduce))
                                 : arithmetic_cost(reduce.combiner, function_.dtype(reduce.tile));
  double results = from.registers() / static_cast<double>(from.parts(Level::registers, reduce.axis));
  total.add({combine * (from.registers() - results)}, weighted.runs);

  double rounds = shuffle_rounds(from, reduce.axis), warps = parts_above_lanes(from, reduce.axis);
  Work between{(shuffle_instruction + combine) * (results * rounds), rounds * shuffle_latency};
  if (!reduce.is_own() && scatters_results(from, reduce.axis, function_.dtype(reduce.tile))) {
    // A round halves the results, with two selects for each shuffle, until only one is left. All are shuffled back.
    double halvings = std::min(rounds, std::log2(results)), kept = results / std::exp2(halvings);
    between.cost = (shuffle_instruction + combine + plain_instruction * 2) * (results - kept) +
                   (shuffle_instruction + combine) * (rounds - halvings) + shuffle_instruction * results;
    between.add({(shared_word + combine) * (kept * (1 + warps)) + barrier_instruction * 2,
                 2 * barrier_latency + shuffle_latency},
                1);
  } else if (warps > 1) {
    double partials = std::min<double>(warps, max_partials_in_registers);
    between.add({(shared_word + combine) * (results * (1 + partials)) + barrier_instruction * 2, 2 * barrier_latency},
                1);
  }
  bool is_deferred = deferred_.contains(weighted.op);
  if (is_deferred) total.add({combine * results}, weighted.runs);
  total.add(between, is_deferred ? weighted.outer_runs : weighted.runs);
}

LayoutPricer::Work LayoutPricer::scan(const Op& op) const {
  auto scan = op.as<Scan>();
  const Distribution& held = layout(op.result());
  // The elements that a thread holds side by side share their shuffles.
  double runs = held.registers(), rounds = shuffle_rounds(held, scan.axis);
  for (const Digit& digit : held.digits()[Level::registers]) {
    if (digit.axis == scan.axis && digit.stride == 1) runs /= static_cast<double>(digit.extent);
  }
  Formula formula = Formula::of(function_, scan);
  Cost combine = share_of(formula);
  Cost round = shuffle_instruction + combine * 2 + plain_instruction * (formula.only_operation() ? 1 : 3);
  Work work{combine * (2 * held.registers()) + round * (runs * rounds), rounds * shuffle_latency};
  if (parts_above_lanes(held, scan.axis) > 1)
    work.add(
        {(shared_word + combine) * std::max(runs * 8, 2 * gathered_totals(held, scan.axis)) + barrier_instruction * 4,
         4 * barrier_latency},
        1);
  return work;
}

LayoutPricer::Work LayoutPricer::pick(const Op& op) const {
  auto pick = op.as<Pick>();
  std::optional<Holder> flips = flips_within_warp(pick, layout(pick.tile));
  if (flips && (*flips)[Level::lanes] == 0) return {};
  if (flips) return {shuffle_instruction * words(op.result()), shuffle_latency};
  return {shared_word * (words(pick.tile) + words(op.result())) + barrier_instruction * 2, 2 * barrier_latency};
}

LayoutPricer::Work LayoutPricer::movement(const Op& op) const {
  if (!Families::has_family(function_, op.result())) return {};
  Value source = source_of(op);
  const Distribution& from = layout(source);
  std::optional<Distribution> wanted = free_operand(function_, op, layout(op.result()));
  if (wanted && agree_from(Level::lanes, *wanted, from)) return {};
  double needed = wanted ? std::ceil(wanted->registers() * size_of(function_.dtype(source)) / 4.0) : words(op.result());
  if (wanted && agree_from(Level::warps, *wanted, from)) return {shuffle_instruction * (2 * needed), shuffle_latency};
  // In a cluster, the whole tile goes to every block.
  double written = words(source) * (layouts_->blocks > 1 ? 8 * layouts_->blocks : 1);
  return {shared_word * (written + needed) + barrier_instruction * 2, 2 * barrier_latency};
}

double LayoutPricer::widest_tile() const {
  double most = 0;
  for (const Families::Family* family : families_.all())
    most = std::max(most, layouts_->of_family[family->number]->registers() * widest_[family->number] / 4.0);
  return most;
}

double LayoutPricer::live_words() const {
  double most = widest_tile();
  for (const auto& [op, tiles] : held_) {
    double held = 0;
    for (Value tile : tiles) held += function_.type(tile).space == Space::registers ? words(tile) : 0;
    if (op->code == Code::reduce && !deferred_.contains(op)) {
      // A thread reads every warp's part of each of its results. Those of one result are among `other_registers`.
      auto reduce = op->as<Reduce>();
      double parts = parts_above_lanes(layout(reduce.tile), reduce.axis);
      bool scatters =
          !reduce.is_own() && scatters_results(layout(reduce.tile), reduce.axis, function_.dtype(reduce.tile));
      if (parts > 1 && parts <= max_partials_in_registers && !scatters) held += (parts - 1) * (words(op->result()) - 1);
    }
    if (op->code == Code::scan && parts_above_lanes(layout(op->result()), op->as<Scan>().axis) > 1)
      held += gathered_totals(layout(op->result()), op->as<Scan>().axis);
    most = std::max(most, held);
  }
  // A slice that moves data is held beside its source, and beside what it is then combined with.
  for (const Weighted& weighted : moves_) {
    const Op& op = *weighted.op;
    if (op.code == Code::slice && 3 * words(op.result()) > most && movement(op).waits > 0)
      most = 3 * words(op.result());
  }
  return most;
}

LayoutPricer::Price LayoutPricer::price(const Layouts& layouts) {
  layouts_ = &layouts;
  Work work{uniform_};
  for (size_t number = 0; number < arithmetic_.size(); ++number)
    work.cost += arithmetic_[number] * layouts.of_family[number]->registers();
  for (const Weighted& weighted : moves_) {
    const Op& op = *weighted.op;
    if (op.code == Code::reduce) {
      reduction(weighted, work);
    } else if (op.code == Code::pick) {
      work.add(pick(op), weighted.runs);
    } else {
      work.add(is_access(op.code) ? access(op) : op.code == Code::scan ? scan(op) : movement(op), weighted.runs);
    }
  }
  double threads = layouts.warps * warp_size, registers = live_words() + other_registers;
  double budget = register_budget(target_, layouts.warps * warp_size);
  double spilled = std::max(registers - budget, 0.0);
  work.cost += Cost{.issue = 0.5, .load_store = 4, .memory = 4} * (spilled * most_runs_);
  // Far past the budget, each operation loads and stores its operands.
  work.cost.load_store += work.cost.issue / plain_instruction.issue * 2 * spilled / registers;

  Cost total = work.cost * (layouts.warps * layouts.blocks) + dots_;
  double resident =
      std::min({most_resident_indices, std::floor(target_.block_registers / threads / (registers - spilled)),
                1.0 * target_.resident_warps / layouts.warps});
  double instructions = work.cost.issue / plain_instruction.issue;
  double alone = instructions * cycles_per_instruction + work.waits + load_rounds_ * load_latency;
  double cycles = overlapped(total.cycles(), alone * layouts.blocks / std::max(resident, 1.0));
  // `pack_indices` puts several indices of one warp into a block.
  cycles =
      overlapped(cycles, block_start * layouts.blocks / (layouts.warps == 1 ? target_.thresholds.packed_indices : 1));
  return {cycles * (1 + registers * stalls_per_register), total.memory, widest_tile() <= budget};
}

}  // namespace tegula::passes
