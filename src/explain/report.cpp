// A Report's texts.
#include "tegula/report.h"

#include <algorithm>
#include <ostream>

#include "cuda/emitter.h"
#include "explain/explanation.h"
#include "ir/printer.h"
#include "runtime/disk_cache.h"
#include "support/numbers.h"
#include "support/table.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::AccessSummary;
using detail::Explanation;

cuda::Binary binary_of(const Explanation& explanation) {
  return runtime::compile_cached(cuda::emit(explanation.compiled.threads), explanation.target);
}

std::string resources_text(const Explanation& explanation) {
  const ir::Function& threads = explanation.compiled.threads;
  std::string registers = "registers unknown without NVRTC";
  if (cuda::has_nvrtc()) {
    cuda::Resources used = resources_of(binary_of(explanation));
    registers = cat(used.registers, " registers a thread, ", used.spilled_bytes, " bytes spilled");
  }
  return cat("  ", explanation.blocks, threads.blocks > 1 ? cat(" clusters of ", threads.blocks) : "", " blocks of ",
             threads.threads(), " threads", threads.producer_warps > 0 ? " and a producer" : "",
             threads.is_persistent ? ", persistent" : "", threads.is_paired ? ", in pairs" : "",
             threads.takes_turns ? ", ping-pong" : "", "; ", registers, "; ", threads.shared_bytes,
             " bytes of shared memory; ", threads.signature.wide ? 64 : 32, "-bit offsets\n");
}

std::string access_name(const AccessSummary& access) {
  return cat(access.code, access.argument < 0 ? cat(' ', access.space) : cat(" argument ", access.argument + 1));
}

std::string accesses_text(const Explanation& explanation) {
  Table table{{"line", "access", "tile", "vector", "sector efficiency", "bank conflicts"}};
  for (const AccessSummary& access : explanation.accesses) {
    bool ran = access.counts.requests > 0;
    table.push_back(
        {cat(access.where), access_name(access), describe(access.dtype, access.distribution.shape()),
         access.by_copy_engine ? "TMA" : cat(access.vector_bytes, " bytes"),
         access.argument < 0 || access.by_copy_engine || !ran ? "-" : fixed(100 * access.sector_efficiency(), 0) + '%',
         access.space == ir::Space::shared && ran ? cat(access.counts.bank_conflicts) : "-"});
  }
  return "\nAccesses, counted over a sample of blocks\n" + format_table(table, "  ");
}

std::string layouts_text(const Explanation& explanation) {
  Table table;
  for (const AccessSummary& access : explanation.accesses) {
    if (access.argument < 0) continue;
    table.push_back({cat(access.where), describe(access.dtype, access.distribution.shape()), cat(access.distribution)});
  }
  return "\nLayouts, as extent:step@axis\n" + format_table(table, "  ");
}

std::string method_text(const passes::ConversionNote& note) {
  if (note.conversion.method == passes::Method::shuffle) return "by shuffles";
  const Shape &shape = note.from.shape(), &order = note.conversion.order;
  Shape strides = permuted(dense_strides(permuted(shape, order)), inverse_permutation(order));
  Layout packed(Tuple(std::vector<Tuple>(shape.begin(), shape.end())),
                Tuple(std::vector<Tuple>(strides.begin(), strides.end())));
  return cat("through shared memory laid out as ", Layout(note.conversion.swizzle, 0, packed));
}

std::string conversions_text(const Explanation& explanation) {
  std::string text = "\nConversions\n";
  for (const passes::ConversionNote& note : explanation.compiled.conversions) {
    text += cat("  ", note.where, "  ", describe(note.dtype, note.from.shape()), ' ', note.purpose, ", ",
                method_text(note), "\n    from ", note.from, "\n    to   ", note.to, '\n');
  }
  return explanation.compiled.conversions.empty() ? text + "  none: every element stays in its thread\n" : text;
}

std::string products_text(const Explanation& explanation) {
  static constexpr std::array units{"fma", "mma.sync", "wgmma"};
  Table table{{"line", "product", "by", "first operand", "second operand", "layout"}};
  for (const passes::DotNote& note : explanation.compiled.dots) {
    auto source = [&](int64_t stages) {
      return stages == 0 ? "registers"
                         : cat(note.unit == ir::DotUnit::warpgroup ? "TMA, " : "cp.async, ", stages,
                               stages == 1 ? " stage" : " stages");
    };
    table.push_back({cat(note.where), describe(note.dtype, note.accumulator.shape()),
                     units[static_cast<size_t>(note.unit)], source(note.stages[0]), source(note.stages[1]),
                     cat(note.accumulator)});
  }
  return table.size() > 1 ? "\nMatrix products\n" + format_table(table, "  ") : "";
}

}  // namespace

std::string Report::text() const {
  const Explanation& explanation = *explanation_;
  return cat(explanation.call, " for ", explanation.target.name, '\n', resources_text(explanation),
             layouts_text(explanation), products_text(explanation), conversions_text(explanation),
             accesses_text(explanation));
}

std::string Report::ir() const {
  return cat("// The block's program\n", to_string(explanation_->compiled.tiles, true), "\n// One thread's program\n",
             to_string(explanation_->compiled.threads, true));
}

std::string Report::cuda() const { return cuda::emit(explanation_->compiled.threads); }

std::string Report::ptx() const { return binary_of(*explanation_).ptx; }

std::ostream& operator<<(std::ostream& stream, const Report& report) { return stream << report.text(); }

}  // namespace tegula
