#include "passes/layouts/candidates.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/fragments.h"
#include "ir/movement.h"
#include "passes/analysis/layout_rules.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;
using Family = Families::Family;

namespace {

/// Whether it is an atomic update that `combine_atomics` may move to shared memory.
bool may_be_combined(const Function& function, const Op& op) {
  return op.code == Code::atomic && std::ranges::any_of(function.capacities, [&](const CapacityGuard& guard) {
           return guard.capacity > 0 && argument_number(function, Access(op).memory) == guard.argument;
         });
}

/// Among tiles of one size, the one with the strongest claim chooses its layout first. A load's is stronger than a
/// store's. But short odd rows that lie end to end coalesce only as one run, and so are converted from any layout.
int claim_of(const Function& function, const Op& access, const std::vector<Contiguity>& contiguity) {
  AccessPattern pattern = AccessPattern::of(function, access, contiguity);
  bool is_one_run =
      pattern.merged().shape != pattern.shape && pattern.vector_width() * pattern.element_bytes < vector_bytes;
  return (is_one_run ? 0 : 2) + (access.code == Code::load ? 2 : 1);
}

}  // namespace

LayoutMaker::LayoutMaker(const Function& function, const Families& families, const std::vector<Contiguity>& contiguity)
    : function_(function), families_(families), contiguity_(contiguity), order_(families.all()) {
  auto weight = [&](const Family* family) {
    int kind = 0;
    for (const Op* op : family->accesses) kind = std::max(kind, claim_of(function, *op, contiguity));
    return std::pair(product(function.shape(family->members[0])), kind);
  };
  std::ranges::stable_sort(order_, std::greater(), weight);
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* op : loop->body().ops) {
      if (op->code == Code::load) loads_in_loops_.insert(op);
    }
  }
  for (const Op* op : thread_level_ops(function)) per_thread_.push_back(op);
  walk(function.body, [&](const Op& op) {
    if (is_pin(op)) pins_.push_back(&op);
  });
  for (const Op* dot : find_all(function.body, Code::dot)) pins_.push_back(dot);
}

/// Picks the access with most to lose from a bad layout. In order of priority, it does not repeat elements, it and
/// others along the same axis can use wide vectors, and its elements are large.
AccessPattern LayoutMaker::choose_pattern(const Family& family, bool is_in_cluster) const {
  std::vector<AccessPattern> patterns;
  patterns.reserve(family.accesses.size());
  for (const Op* op : family.accesses) patterns.push_back(AccessPattern::of(function_, *op, contiguity_));
  AccessPattern best = AccessPattern::dense(function_.shape(family.members[0]), 4);
  std::tuple<bool, bool, int64_t, int> best_merit{false, false, 0, 0};
  // In a cluster, `coalesce_accesses` gives no store a layout of its own. A store whose vectors are narrower
  // than the layout's would then leave gaps in each sector, so such a store limits the width.
  int64_t widest_harmless = INT64_MAX;
  for (size_t i = 0; i < patterns.size(); ++i) {
    if (Access(*family.accesses[i]).writes && patterns[i].vector_width() * patterns[i].element_bytes < vector_bytes)
      widest_harmless = std::min(widest_harmless, patterns[i].vector_width());
  }
  for (const AccessPattern& each : patterns) {
    bool repeats = std::any_of(each.offsets.axes.begin(), each.offsets.axes.end(),
                               [](Contiguity::Axis axis) { return axis.run > 1 && axis.stride == 0; });
    auto runs_alike = [&](const AccessPattern& other) { return other.axes_by_stride()[0] == each.axes_by_stride()[0]; };
    std::tuple merit{!repeats, !is_in_cluster || each.vector_width() <= widest_harmless,
                     each.vector_width() * std::count_if(patterns.begin(), patterns.end(), runs_alike),
                     each.element_bytes};
    if (merit <= best_merit) continue;
    best = each;
    best_merit = merit;
  }
  // Shared memory has no vector atomics. With neighbouring elements in neighbouring lanes, a warp updates fewer rows at
  // once, and so has fewer bank conflicts and collisions.
  for (size_t i = 0; i < patterns.size(); ++i) {
    if (may_be_combined(function_, *family.accesses[i]) && patterns[i].vector_width() > 1) best.max_width = 1;
  }
  return best;
}

const AccessPattern& LayoutMaker::pattern(const Family& family, int blocks) const {
  std::pair key(family.number, blocks > 1);
  if (!patterns_.contains(key)) patterns_.emplace(key, choose_pattern(family, blocks > 1));
  return patterns_.at(key);
}

AxisLimits LayoutMaker::limits(const Family& family, const Candidate& candidate) {
  AxisLimits limits(family.axis_classes.size());
  for (size_t axis = 0; axis < limits.size(); ++axis) {
    if (auto found = candidate.limits.find(family.axis_classes[axis]); found != candidate.limits.end())
      limits[axis] = found->second;
    limits[axis].span = family.span_limits[axis];
  }
  return limits;
}

void LayoutMaker::spread_from(const Family& seed, Layouts& layouts) const {
  // Stop at a family that would need more registers than the seed. Avoiding a conversion is not worth concentrating a
  // larger tile in a few threads.
  int most_registers = std::max(layouts.of_family[seed.number]->registers(), 16);
  std::deque<const Family*> reached{&seed};
  auto reach = [&](const Family& family, std::optional<Distribution> found) {
    if (!found || found->registers() > most_registers) return;
    layouts.of_family[family.number] = std::move(found);
    reached.push_back(&family);
  };
  for (; !reached.empty(); reached.pop_front()) {
    for (const Op* link : reached.front()->links) {
      const Family &operand = families_.of(linked_operand(*link)), &result = families_.of(link->result());
      const std::optional<Distribution>&from = layouts.of_family[operand.number],
            &to = layouts.of_family[result.number];
      if (from && !to) reach(result, free_result(function_, *link, *from));
      if (to && !from) reach(operand, free_operand(function_, *link, *to));
    }
  }
}

Layouts LayoutMaker::fixed(int warps, int blocks) const {
  if (fixed_.warps == warps && fixed_.blocks == blocks) return fixed_;
  fixed_ = {warps, blocks, std::vector<std::optional<Distribution>>(order_.size())};
  for (const Op* op : per_thread_) {
    for (Value result : op->results) {
      if (Families::has_family(function_, result))
        fixed_.of_family[families_.of(result).number] = Distribution::everywhere(function_.shape(result), warps);
    }
  }
  for (const Op* op : pins_) {
    fixed_.of_family[families_.of(op->result()).number] =
        op->code == Code::dot ? Fragments(function_, *op).accumulator()
                              : Distribution(function_.shape(op->result()), op->as<Convert>().pinned);
  }
  for (const Op* op : pins_) spread_from(families_.of(op->result()), fixed_);
  return fixed_;
}

Layouts LayoutMaker::make(const Candidate& candidate) const {
  Layouts layouts = fixed(candidate.warps, candidate.blocks);
  for (const Family* family : order_) {
    if (layouts.of_family[family->number]) continue;
    AccessPattern suited = pattern(*family, candidate.blocks);
    suited.max_width = std::clamp(candidate.widest_bytes / suited.element_bytes, 1, suited.max_width);
    // In a loop, copies would repeat the arithmetic, and take registers that could hold the next iterations' loads.
    bool is_in_loop = std::ranges::any_of(family->accesses, [&](const Op* op) { return loads_in_loops_.contains(op); });
    auto share = static_cast<uint64_t>(product(suited.shape) / candidate.warps / warp_size);
    if ((is_in_loop || candidate.shares_out) && share > 0)
      suited.max_width = static_cast<int>(std::min<uint64_t>(suited.max_width, std::bit_floor(share)));
    layouts.of_family[family->number] =
        coalesced(suited, {candidate.warps, limits(*family, candidate), false, candidate.blocks});
    spread_from(*family, layouts);
  }
  return layouts;
}

}  // namespace tegula::passes
