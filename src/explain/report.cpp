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
  return cat("  ", explanation.blocks, threads.schedule.blocks > 1 ? cat(" clusters of ", threads.schedule.blocks) : "",
             " blocks of ", threads.threads(), " threads", threads.schedule.producer_warps > 0 ? " and a producer" : "",
             threads.schedule.is_persistent ? ", persistent" : "",
             threads.schedule.multicasts ? ", paired for multicast" : "",
             threads.schedule.ping_pong ? ", ping-pong" : "", "; ", registers, "; ", threads.schedule.shared_bytes,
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

std::string warnings_text(const ir::Function& threads) {
  std::string text;
  for (const Warning& warning : threads.warnings) text += cat("  ", warning.where, "  ", warning.text, '\n');
  return text.empty() ? "" : "\nWarnings\n" + text;
}

std::string remarks_text(const ir::Function& threads) {
  std::string text;
  for (const ir::Remark& remark : threads.remarks)
    text += cat("  ", remark.where, "  ", remark.text, " [", remark.pass, "]\n");
  return text.empty() ? "" : "\nRemarks: what the compiler did not do, and why\n" + text;
}

std::string accesses_text(const Explanation& explanation) {
  Table table{{"line", "access", "tile", "vector", "sector efficiency", "bank conflicts"}};
  for (const AccessSummary& access : explanation.accesses) {
    bool ran = access.was_counted();
    table.push_back({cat(access.where), access.name(), access.tile(),
                     access.by_tma ? "TMA" : cat(access.vector_bytes, " bytes"),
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
  return dots.empty() ? "" : "\nMatrix products\n" + format_table(table, "  ");
}

}  // namespace

std::string Report::text() const {
  const Explanation& explanation = *explanation_;
  Assessment assessment(explanation);
  return cat(explanation.call, " for ", explanation.target.name, '\n', resources_text(explanation, assessment),
             warnings_text(explanation.compiled.threads), findings_text(assessment),
             remarks_text(explanation.compiled.threads), layouts_text(explanation), products_text(explanation),
             conversions_text(explanation), accesses_text(explanation));
}

std::string Report::ir() const {
  return cat("// The block's program\n", to_string(explanation_->compiled.tiles, true), "\n// One thread's program\n",
             to_string(explanation_->compiled.threads, true));
}

std::string Report::ir_after(const std::string& pass) const {
  return to_string(passes::compile_until(passes::pass_named(pass), explanation_->traced, explanation_->target,
                                         explanation_->compiled.threads.schedule.is_frugal),
                   true);
}

std::string Report::cuda() const { return cuda::emit(explanation_->compiled.threads); }

std::string Report::ptx() const { return runtime::compile_cached(cuda(), explanation_->target).ptx; }

std::string Report::html() const { return to_html({*this}); }

std::string Report::json() const { return to_json({*this}); }

std::ostream& operator<<(std::ostream& stream, const Report& report) { return stream << report.text(); }

}  // namespace tegula
