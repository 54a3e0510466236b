// The findings about what a kernel spends its instructions on. Each asks the cost model how much sooner the kernel would
// end without one kind of work.
#include <algorithm>
#include <cmath>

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

/// How long the launch takes, if it is spread evenly over the card and leaves out the work for one purpose.
double seconds_without(std::optional<Purpose> left_out, const Explanation& explanation, const Roofline& roofline) {
  const ir::Card& card = explanation.target.card;
  Cost total{.memory = roofline.memory_seconds * card.cycles};
  if (explanation.workload.tensor_operations > 0) total.tensor_cores = roofline.arithmetic_seconds * card.cycles;
  for (const Spending& each : explanation.spending) {
    if (each.purpose != left_out) total += each.cost * (1.0 / card.multiprocessors);
  }
  return total.cycles() / card.cycles;
}

SourceLine costliest_line(Purpose purpose, const std::vector<Spending>& spending) {
  auto cycles = [&](const Spending& each) { return each.purpose == purpose ? each.cost.cycles() : 0; };
  return std::ranges::max(spending, {}, cycles).where;
}

}  // namespace

std::vector<Finding> find_instruction_costs(const Explanation& explanation, const Roofline& roofline) {
  std::vector<Finding> findings;
  double whole = seconds_without({}, explanation, roofline);
  if (whole < launch_seconds) return findings;
  for (const Rule& rule : rules) {
    // Beside the tensor cores, the compiler gives single lanes work on purpose, such as starting a copy.
    if (rule.purpose == Purpose::idle_lanes && !explanation.compiled.dots.empty()) continue;
    double rest = seconds_without(rule.purpose, explanation, roofline);
    if (whole - rest <= least_share * rest) continue;
    findings.push_back({costliest_line(rule.purpose, explanation.spending), rule.kind,
                        cat(rule.problem, " take ", std::lround(100 * (1 - rest / whole)),
                            "% of the kernel's time, and most of that here."),
                        rule.advice, whole - rest});
  }
  return findings;
}

}  // namespace tegula::detail
