// The rules that turn counts into advice. Their costs are rough: good for ranking findings, not for predicting times.
#include <algorithm>
#include <cmath>

#include "explain/assessment.h"
#include "ir/access.h"
#include "ir/control.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using namespace ir;

/// What passes through a multiprocessor's L1 and shared memory in a cycle.
constexpr double bytes_in_cycle = 128;
/// Loads must be in flight for this long to keep memory busy.
constexpr double latency_seconds = 0.75e-6;
/// L2 applies the atomic updates to one cache line one after another, each in this time.
constexpr double update_seconds = 3e-9;
/// A few spilled words mostly lie outside the busiest loop.
constexpr int harmless_spill_bytes = 128;
/// The speed of `mma.sync`, and of serialised wgmmas, as a share of that of pipelined wgmmas.
constexpr double generic_share = 0.6, serial_share = 0.7;

class Finder {
 public:
  Finder(const Explanation& explanation, const Assessment& assessment)
      : explanation_(explanation),
        assessment_(assessment),
        threads_(explanation.compiled.threads),
        card_(explanation.target.card),
        least_(assessment.roofline.least_seconds()) {}

  std::vector<Finding> run() {
    for (const AccessSummary& access : explanation_.accesses) {
      if (!access.was_counted()) continue;
      if (access.space == Space::global) {
        check_sectors(access);
        check_width(access);
        check_contention(access);
      }
      if (access.space == Space::shared && !access.is_compilers) check_banks(access);
    }
    for (const Finding& finding : find_instruction_costs(explanation_, assessment_)) add(finding);
    check_conversions();
    check_dots();
    if (!explanation_.accesses.empty()) check_launch(explanation_.accesses[0].where);
    std::erase_if(findings_, [&](const Finding& each) { return each.seconds <= least_share * least_; });
    // These two say why accesses queue.
    if (has("uncoalesced") || has("bank_conflicts"))
      std::erase_if(findings_, [](const Finding& each) { return each.kind == std::string_view("many_accesses"); });
    std::stable_sort(findings_.begin(), findings_.end(),
                     [](const Finding& a, const Finding& b) { return a.seconds > b.seconds; });
    return findings_;
  }

 private:
  double cycles_to_seconds(double cycles) const { return cycles / card_.multiprocessors / card_.cycles; }

  bool has(std::string_view kind) const { return std::ranges::count(findings_, kind, &Finding::kind) > 0; }

  /// One line is often several accesses, as in an unrolled loop.
  void add(const Finding& finding) {
    auto same = std::find_if(findings_.begin(), findings_.end(), [&](const Finding& each) {
      return to_string(each.where) == to_string(finding.where) && each.problem == finding.problem;
    });
    if (same == findings_.end()) return findings_.push_back(finding);
    same->seconds += finding.seconds;
  }

  void check_sectors(const AccessSummary& access) {
    double wasted = access.sectors - std::max(access.requests, access.bytes / simulator::sector_bytes);
    if (access.sector_efficiency() > 0.6 || wasted <= 0) return;
    // Bytes that another load of the block uses are served from L1, so only the rest cost memory bandwidth.
    wasted *= simulator::sector_bytes;
    double lines =
        access.requests * static_cast<double>(access.counts.passes) / static_cast<double>(access.counts.requests);
    double in_l1 = std::max(wasted / bytes_in_cycle, lines - std::max(access.requests, access.bytes / bytes_in_cycle));
    double seconds = access.loads() ? std::min(wasted, access.unused_bytes) / card_.bytes + cycles_to_seconds(in_l1)
                                    : wasted / card_.bytes;
    add({access.where, "uncoalesced",
         cat("The ", access.name(), " is uncoalesced: it uses ", std::lround(100 * access.sector_efficiency()),
             "% of each 32-byte sector that it touches."),
         access.shape && !access.shape->empty()
             ? "Give the tile 32 bytes or more along the axis whose stride is 1. If rows do not start at multiples of "
               "16 bytes, pad them, or start the window misalignment() earlier."
             : "Let neighbouring threads take neighbouring addresses. If a load and a store want different orders, "
               "pass the data through shared memory, as a tile's load and store do by themselves.",
         seconds});
  }

  /// A warp that moves two bytes in each lane reaches about half of memory's bandwidth.
  void check_width(const AccessSummary& access) {
    if (access.vector_bytes > 2 || access.sector_efficiency() <= 0.6 || least_ < launch_seconds) return;
    add({access.where, "narrow_accesses",
         cat("The ", access.name(), " moves only ", access.vector_bytes, " bytes in each lane at a time."),
         "Give each thread 16 adjacent bytes. If rows do not start at multiples of 16 bytes, pad them, or start the "
         "window misalignment() earlier.",
         access.bytes / card_.bytes});
  }

  void check_contention(const AccessSummary& access) {
    // Without the data, every gathered address is the same one.
    if (!explanation_.saw_data) return;
    add({access.where, "contended_atomics",
         cat("The ", access.name(), " reaches one cache line about ", fixed(access.busiest_line, 0),
             " times, and those updates take turns."),
         "Sum within the block first, or spread the updates over several copies of the tensor.",
         access.busiest_line * update_seconds - least_});
  }

  void check_banks(const AccessSummary& access) {
    double extra = static_cast<double>(access.counts.bank_conflicts) / static_cast<double>(access.counts.requests);
    add({access.where, "bank_conflicts",
         cat("The ", access.name(), " has bank conflicts: each request takes ", fixed(extra, 1),
             " more passes than its size needs."),
         "Pad the buffer's rows by one word, or swizzle them, so that a warp's addresses fall in different banks.",
         cycles_to_seconds(access.bank_conflicts)});
  }

  void check_conversions() {
    double bytes = 0;
    for (const AccessSummary& access : explanation_.accesses)
      bytes += access.space == Space::shared && access.shape && access.is_compilers ? access.bytes : 0;
    const passes::ConversionNote* largest = nullptr;
    for (const passes::ConversionNote& note : explanation_.compiled.conversions) {
      bool is_larger = largest == nullptr || note.conversion.cost > largest->conversion.cost;
      if (note.conversion.method == passes::Method::shared && is_larger) largest = &note;
    }
    if (largest == nullptr) return;
    add({largest->where, "conversions",
         cat("Moving tiles between warps takes longer than the kernel's own work. The largest move is here, ",
             largest->purpose, '.'),
         "Transpose, slice or reshape less often, or do it to a smaller tile, or outside the loop.",
         cycles_to_seconds(bytes / bytes_in_cycle) - least_});
  }

  void check_dots() {
    const std::vector<passes::DotNote>& dots = explanation_.compiled.dots;
    double arithmetic = assessment_.roofline.arithmetic_seconds;
    auto on_fma =
        std::ranges::find_if(dots, [](const auto& dot) { return dot.unit == DotUnit::fma && dot.dtype == f32; });
    if (on_fma != dots.end()) {
      add({on_fma->where, "no_tensor_cores", "This dot of f32 does not use the tensor cores.",
           "Convert its operands to f16 or bf16, or pass {.tf32 = true}, if that is precise enough.",
           least_ - std::max(assessment_.roofline.memory_seconds,
                             2 * assessment_.roofline.operations / card_.tensor_operations)});
    }
    auto on_mma = std::ranges::find_if(dots, [](const auto& dot) {
      return dot.unit == DotUnit::mma && dot.dtype != f64 && !dot.why_not_wgmma.empty();
    });
    if (on_mma != dots.end()) {
      add({on_mma->where, "generic_products", cat("This dot cannot use wgmma, since ", on_mma->why_not_wgmma, '.'),
           "Change that, and the compiler takes the faster path by itself.", arithmetic / generic_share - least_});
    }
    if (!dots.empty() && assessment_.resources && assessment_.resources->serialises) {
      bool has_calls = !find_all(threads_.body, Code::print).empty() || !find_all(threads_.body, Code::expect).empty();
      add({dots[0].where, "serialised_products", "ptxas waits for each wgmma before it starts the next.",
           has_calls
               ? "Take any print and assert_that out of the kernel, or use smaller tiles so that registers suffice."
               : "Use smaller tiles, so that registers suffice.",
           arithmetic / serial_share - least_});
    }
  }

  void check_launch(SourceLine first_access) {
    const Op* grid = find_grid(explanation_.compiled.tiles);
    SourceLine where = grid != nullptr ? grid->where : first_access;
    auto blocks = static_cast<double>(explanation_.blocks * threads_.schedule.blocks);
    double busy_share = std::min(blocks / card_.multiprocessors, 1.0);
    if (blocks > 0 && least_ / busy_share > launch_seconds) {
      add({where, "few_blocks",
           cat("The grid has ", fixed(blocks, 0), " blocks for ", card_.multiprocessors, " multiprocessors."),
           "Use smaller tiles, or split a long loop among several blocks.", least_ / busy_share - least_});
    }
    if (!assessment_.resources || !assessment_.occupancy) return;
    double waves = blocks / card_.multiprocessors;
    if (assessment_.occupancy->blocks == 1 && waves > 1 && least_ > launch_seconds) {
      add({where, "last_wave",
           cat("The grid's ", fixed(blocks, 0), " blocks run ", card_.multiprocessors,
               " at a time, and the last wave leaves multiprocessors idle."),
           "Choose tiles whose number is a multiple of that, or is much larger.",
           least_ * (std::ceil(waves) / waves - 1)});
    }
    int spilled = assessment_.resources->spilled_bytes;
    add({where, "spills", cat("Each thread spills ", spilled, " bytes of registers to memory."),
         "Use smaller tiles or more threads, or keep fewer tiles alive at once.",
         cycles_to_seconds(2 * std::max(spilled - harmless_spill_bytes, 0) * explanation_.workload.busiest_runs /
                           bytes_in_cycle)});

    int each = most_bytes_loaded(threads_, threads_.body);
    if (each == 0 || !explanation_.compiled.dots.empty() || least_ < launch_seconds || busy_share < 1) return;
    double in_flight =
        std::min<double>(assessment_.occupancy->blocks * card_.multiprocessors, blocks) * threads_.threads() * each;
    add({where, "latency",
         cat("Too few loads are in flight to keep memory busy: ", each, " bytes a thread, with ",
             assessment_.occupancy->blocks * threads_.launched_warps(), " warps on a multiprocessor."),
         "Give each thread more elements, in 16-byte vectors, as a larger tile does.",
         assessment_.roofline.memory_seconds * card_.bytes * latency_seconds / in_flight - least_});
  }

  const Explanation& explanation_;
  const Assessment& assessment_;
  const Function& threads_;
  const Card& card_;
  double least_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> find_costs(const Explanation& explanation, const Assessment& assessment) {
  return Finder(explanation, assessment).run();
}

}  // namespace tegula::detail
