// The findings about what a kernel spends its instructions on. Each asks the cost model how much sooner the kernel
// would end without one kind of work, or without one kind of wait.
#include <algorithm>
#include <cmath>
#include <utility>

#include "explain/assessment.h"
#include "ir/access.h"
#include "ir/control.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using passes::Cost;

struct Rule {
  Purpose purpose;
  const char *kind, *problem, *advice;
};

constexpr Rule rules[] = {
    {Purpose::precision, "precise_maths", "The precise forms of exp, log, division, roots, sin, cos or tanh",
     "If a few units of error in the last place are acceptable, call the function in tegula::fast, or give the grid "
     "{.fast_math = true}."},
    {Purpose::idle_lanes, "idle_lanes", "Lanes that wait for the rest of their warp to leave a loop or a branch",
     "Give the lanes of a warp work of the same length, or let a whole warp share each long piece of work."},
    {Purpose::copies, "repeated_arithmetic", "Several threads that compute the same element",
     "Give the tile more elements, or let the compiler choose the number of threads."},
    {Purpose::exchange, "exchanges", "Shuffles and barriers that pass values between threads",
     "Reduce or scan less often, or give each thread more of the axis with a larger tile or fewer threads."},
    {Purpose::integers, "integer_arithmetic", "Integer arithmetic, on offsets, masks and loop counters for example,",
     "Give each thread more elements or each iteration more work, as a larger tile does."},
    {Purpose::access, "many_accesses", "Loads, stores and atomic updates that queue for L1 or shared memory",
     "Load a tile once and use it many times, and let neighbouring threads take neighbouring addresses."},
};

/// A multiprocessor's share of the launch, without the work for one purpose.
Cost cost_without(std::optional<Purpose> left_out, const Explanation& explanation, const Roofline& roofline) {
  const ir::Card& card = explanation.target.card;
  Cost total{.memory = roofline.memory_seconds * card.cycles};
  if (explanation.workload.tensor_operations > 0) total.tensor_cores = roofline.arithmetic_seconds * card.cycles;
  for (const Spending& each : explanation.spending) {
    if (each.purpose != left_out) total += each.cost * (1.0 / card.multiprocessors);
  }
  return total;
}

SourceLine costliest_line(Purpose purpose, const std::vector<Spending>& spending) {
  auto cycles = [&](const Spending& each) { return each.purpose == purpose ? each.cost.cycles() : 0; };
  return std::ranges::max(spending, {}, cycles).where;
}

/// While one warp waits for a load, others must have work to do.
std::optional<Finding> check_warps(const Explanation& explanation, const Occupancy& occupancy, const Cost& whole) {
  // In cycles. What is loaded more than once then comes from a cache.
  constexpr double cache_latency = 150, memory_latency = 1300, shuffle_latency = 25;
  double loaded = 1;
  for (const AccessSummary& access : explanation.accesses)
    loaded += access.loads() && access.space == ir::Space::global ? access.bytes : 0;
  double load_latency = std::lerp(cache_latency, memory_latency, std::min(explanation.workload.bytes / loaded, 1.0));
  const ir::Function& threads = explanation.compiled.threads;
  const ir::Card& card = explanation.target.card;
  double in_grid = static_cast<double>(explanation.blocks * threads.schedule.blocks) * threads.launched_warps() /
                   threads.schedule.packed_indices / card.multiprocessors;
  double warps = std::min<double>(occupancy.blocks * threads.launched_warps(), in_grid);
  double alone = whole.issue / passes::plain_instruction.issue +
                 explanation.workload.load_waits * load_latency / card.multiprocessors;
  for (const Spending& each : explanation.spending)
    alone += each.purpose == Purpose::exchange ? each.cost.load_store * shuffle_latency / card.multiprocessors : 0;
  auto cycles_with = [&](double resident) { return passes::overlapped(whole.cycles(), alone / resident); };
  double least = cycles_with(explanation.target.resident_warps);
  // With still fewer warps, multiprocessors are idle, which is another finding.
  if (in_grid < threads.launched_warps() || cycles_with(warps) - least <= least_share * least) return std::nullopt;
  return Finding{
      explanation.workload.most_awaited, "few_warps",
      cat("A multiprocessor has only ", fixed(warps, 0), " warps, limited by ",
          warps < in_grid ? occupancy.limit : "the grid's size", ", so it idles while they wait for this load."),
      "Use smaller tiles, so that there are more warps, or leave their number to the compiler. Or load more at "
      "a time, so that each waits less often.",
      (cycles_with(warps) - least) / card.cycles};
}

/// The first operation at which all the block's warps wait for each other: anywhere, or only in a loop of wgmmas.
const ir::Op* find_meeting(const ir::Function& threads, bool has_dots) {
  if (!has_dots) {
    std::vector<ir::Op*> waits =
        find_all(threads.body, threads.schedule.blocks > 1 ? ir::Code::mbarrier_wait : ir::Code::barrier);
    return waits.empty() ? nullptr : waits.front();
  }
  for (const ir::Op* loop : find_all(threads.body, ir::Code::loop)) {
    const std::vector<ir::Op*>& ops = loop->body().ops;
    auto barrier = std::ranges::find(ops, ir::Code::barrier, &ir::Op::code);
    if (barrier != ops.end() && std::ranges::count(ops, ir::Code::wgmma, &ir::Op::code) > 0) return *barrier;
  }
  return nullptr;
}

/// The tensor cores, or memory, work beside the other units only if the warps are at different points of the kernel.
std::optional<Finding> check_lockstep(const Explanation& explanation, const Occupancy& occupancy, Cost whole) {
  const ir::Function& threads = explanation.compiled.threads;
  bool has_dots = !explanation.compiled.dots.empty();
  const ir::Op* meeting = find_meeting(threads, has_dots);
  if (meeting == nullptr || occupancy.blocks > 1 || threads.schedule.ping_pong) return std::nullopt;
  double together = whole.cycles(), in_turn = std::exchange(has_dots ? whole.tensor_cores : whole.memory, 0);
  in_turn += whole.cycles();
  return Finding{meeting->where, "lockstep",
                 cat("A multiprocessor holds one block, whose warps all wait for each other here. So ",
                     has_dots ? "the tensor cores idle between the dots." : "memory idles while they compute."),
                 "Let the compiler choose the threads, or use tiles so small that two blocks fit on a multiprocessor.",
                 (in_turn - together) / explanation.target.card.cycles};
}

}  // namespace

std::vector<Finding> find_instruction_costs(const Explanation& explanation, const Assessment& assessment) {
  std::vector<Finding> findings;
  double clock = explanation.target.card.cycles;
  Cost total = cost_without({}, explanation, assessment.roofline);
  double whole = total.cycles() / clock;
  if (whole < launch_seconds) return findings;
  bool has_dots = !explanation.compiled.dots.empty();
  for (const Rule& rule : rules) {
    // Beside the tensor cores, the compiler gives single lanes work on purpose, such as starting a copy.
    if (rule.purpose == Purpose::idle_lanes && has_dots) continue;
    double rest = cost_without(rule.purpose, explanation, assessment.roofline).cycles() / clock;
    if (whole - rest <= least_share * rest) continue;
    findings.push_back({costliest_line(rule.purpose, explanation.spending), rule.kind,
                        cat(rule.problem, " take ", std::lround(100 * (1 - rest / whole)),
                            "% of the kernel's time, and most of that here."),
                        rule.advice, whole - rest});
  }
  if (!assessment.occupancy) return findings;
  std::optional<Finding> stall = check_lockstep(explanation, *assessment.occupancy, total);
  if (!stall && !has_dots) stall = check_warps(explanation, *assessment.occupancy, total);
  if (stall) findings.push_back(*stall);
  return findings;
}

}  // namespace tegula::detail
