// A Report's texts.
#include "tegula/report.h"

#include <cmath>
#include <ostream>

#include "cuda/emitter.h"
#include "explain/assessment.h"
#include "explain/wording.h"
#include "ir/printer.h"
#include "runtime/disk_cache.h"
#include "support/table.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::AccessSummary;
using detail::Assessment;
using detail::Explanation;

std::string resources_text(const Explanation& explanation, const Assessment& assessment) {
  const ir::Function& threads = explanation.compiled.threads;
  std::string registers = "registers unknown without NVRTC", occupancy;
  if (const auto& used = assessment.resources)
    registers = cat(used->registers, " registers a thread, ", used->spilled_bytes, " bytes spilled");
  if (const auto& fit = assessment.occupancy)
    occupancy = cat("  a multiprocessor holds ", fit->blocks, fit->blocks == 1 ? " block" : " blocks", ", limited by ",
                    fit->limit, '\n');
  return cat("  ", explanation.blocks, threads.blocks > 1 ? cat(" clusters of ", threads.blocks) : "", " blocks of ",
             threads.threads(), " threads", threads.producer_warps > 0 ? " and a producer" : "",
             threads.is_persistent ? ", persistent" : "", threads.is_paired ? ", in pairs" : "",
             threads.takes_turns ? ", ping-pong" : "", "; ", registers, "; ", threads.shared_bytes,
             " bytes of shared memory; ", threads.signature.wide ? 64 : 32, "-bit offsets\n", occupancy, "  bound by ",
             assessment.roofline.is_memory_bound() ? "memory" : "arithmetic", ": at least ",
             fixed(1e6 * assessment.roofline.least_seconds(), 1), " us on an ", explanation.target.card.name, '\n');
}

std::string findings_text(const Assessment& assessment) {
  std::string text = "\nFindings, the most costly first\n";
  for (const detail::Finding& finding : assessment.findings) {
    text += cat("  ", finding.where, "  ", finding.problem, " About ", fixed(1e6 * finding.seconds, 1), " us.\n    ",
                finding.advice, '\n');
  }
  return assessment.findings.empty() ? text + "  none\n" : text;
}

std::string accesses_text(const Explanation& explanation) {
  Table table{{"line", "access", "tile", "vector", "sector efficiency", "bank conflicts"}};
  for (const AccessSummary& access : explanation.accesses) {
    bool ran = access.was_counted();
    table.push_back({cat(access.where), access.name(), access.tile(),
                     access.by_copy_engine ? "TMA" : cat(access.vector_bytes, " bytes"),
                     access.argument >= 0 && ran ? cat(std::lround(100 * access.sector_efficiency()), '%') : "-",
                     access.space == ir::Space::shared && ran ? cat(access.counts.bank_conflicts) : "-"});
  }
  return "\nAccesses, counted over a sample of blocks\n" + format_table(table, "  ");
}

std::string layouts_text(const Explanation& explanation) {
  Table table;
  std::set<std::string> seen;
  for (const auto& [where, dtype, distribution] : detail::tiles_of(explanation)) {
    if (seen.insert(cat(distribution.shape(), distribution)).second)
      table.push_back({cat(where), describe(dtype, distribution.shape()), cat(distribution)});
  }
  return table.empty() ? "" : "\nLayouts where they first appear, as extent:step@axis\n" + format_table(table, "  ");
}

std::string conversions_text(const Explanation& explanation) {
  std::string text = "\nConversions\n";
  for (const passes::ConversionNote& note : explanation.compiled.conversions) {
    text += cat("  ", note.where, "  ", describe(note.dtype, note.from.shape()), ' ', note.purpose, ", ",
                detail::method_of(note), "\n    from ", note.from, "\n    to   ", note.to, '\n');
  }
  return explanation.compiled.conversions.empty() ? text + "  none: every element stays in its thread\n" : text;
}

std::string products_text(const Explanation& explanation) {
  Table table{{"line", "product", "by", "first operand", "second operand"}};
  const std::vector<passes::DotNote>& dots = explanation.compiled.dots;
  for (const passes::DotNote& note : dots) {
    table.push_back({cat(note.where), describe(note.dtype, note.accumulator.shape()), detail::unit_of(note),
                     detail::source_of(note, 0), detail::source_of(note, 1)});
  }
  if (dots.empty()) return "";
  return cat("\nMatrix products\n", format_table(table, "  "),
             dots[0].hindrance.empty() ? "" : cat("  on the generic path, since ", dots[0].hindrance, '\n'));
}

}  // namespace

std::string Report::text() const {
  const Explanation& explanation = *explanation_;
  Assessment assessment(explanation);
  return cat(explanation.call, " for ", explanation.target.name, '\n', resources_text(explanation, assessment),
             findings_text(assessment), layouts_text(explanation), products_text(explanation),
             conversions_text(explanation), accesses_text(explanation));
}

std::string Report::ir() const {
  return cat("// The block's program\n", to_string(explanation_->compiled.tiles, true), "\n// One thread's program\n",
             to_string(explanation_->compiled.threads, true));
}

std::string Report::cuda() const { return cuda::emit(explanation_->compiled.threads); }

std::string Report::ptx() const { return runtime::compile_cached(cuda(), explanation_->target).ptx; }

std::string Report::html() const { return to_html({*this}); }

std::string Report::json() const { return to_json({*this}); }

std::ostream& operator<<(std::ostream& stream, const Report& report) { return stream << report.text(); }

}  // namespace tegula
