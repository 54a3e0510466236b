#include "explain/explanation.h"
#include "runtime/chips.h"
#include "runtime/observers.h"
#include "support/numbers.h"

namespace tegula {
namespace {

using namespace ir;
using detail::AccessSummary;

std::vector<AccessSummary> summarise_accesses(const passes::Compiled& compiled, const simulator::Counts& counts) {
  std::vector<AccessSummary> accesses;
  const Function &tiles = compiled.tiles, &threads = compiled.threads;
  walk(tiles.body, [&](const Op& op) {
    if (!is_access(op.code)) return;
    Access access(op);
    const Op* memory = tiles.defined_by(access.memory, Code::memory);
    accesses.push_back({op.where, op.code, memory != nullptr ? static_cast<int>(memory->attributes[0]) : -1,
                        tiles.type(access.memory).space, tiles.dtype(access.data), tiles.distribution(access.data)});
  });
  walk(threads.body, [&](const Op& op) {
    if (!is_access(op.code) || op.attributes[1] < 0) return;
    AccessSummary& summary = accesses[op.attributes[1]];
    auto width = static_cast<int>(product(threads.shape(Access(op).data)));
    summary.vector_bytes = std::max(summary.vector_bytes, width * size_of(summary.dtype));
    if (op.code == Code::write_matrices) summary.by_copy_engine = true;
    if (auto found = counts.find(&op); found != counts.end()) summary.counts += found->second;
  });
  return accesses;
}

}  // namespace

double AccessSummary::sector_efficiency() const {
  return counts.sectors == 0
             ? 1
             : static_cast<double>(counts.bytes) / static_cast<double>(simulator::sector_bytes * counts.sectors);
}

std::vector<Report> explain(const std::function<void()>& work, const std::string& target) {
  std::optional<runtime::AssumedTarget> assumed;
  if (!target.empty()) assumed.emplace(Target::named(target));
  std::vector<Report> reports;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
    Target chip = runtime::target_of(call.device);
    auto explanation = std::make_shared<detail::Explanation>(detail::Explanation{
        call.describe(program.source()), chip, call.arguments.blocks, passes::compile(program.masked(), chip)});
    const passes::Compiled& compiled = explanation->compiled;
    explanation->accesses = summarise_accesses(compiled, simulator::sample(compiled.threads, call.arguments));
    reports.emplace_back(explanation);
  });
  work();
  return reports;
}

Traffic count_traffic(const std::function<void()>& work) {
  Traffic traffic;
  runtime::SimulationObserver observer([&](const Function& threads, const simulator::Counts& counts) {
    for (const auto& [op, count] : counts) {
      // A copy counts where it meets global memory.
      bool copies = !is_access(op->code), writes = copies ? op->code == Code::copy_box_out : Access(*op).writes;
      Space space = copies ? Space::global : threads.type(op->operands[0]).space;
      if (space > Space::shared) continue;
      if (space == Space::shared) {
        traffic.shared_requests += count.requests;
        traffic.bank_conflicts += count.bank_conflicts;
        continue;
      }
      Traffic::Global& total = writes ? traffic.stores : traffic.loads;
      total.requests += count.requests;
      total.sectors += count.sectors;
      total.bytes += count.bytes;
    }
  });
  work();
  return traffic;
}

}  // namespace tegula
