#include "explain/argument_reader.h"
#include "explain/explanation.h"
#include "ir/access.h"
#include "runtime/chips.h"
#include "runtime/observers.h"

namespace tegula {

using namespace ir;

std::vector<Report> explain(const std::function<void()>& work, const std::string& target) {
  runtime::AssumedGpu gpu;
  std::optional<runtime::AssumedTarget> assumed;
  if (!target.empty()) assumed.emplace(Target::named(target));
  std::vector<Report> reports;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
    Target chip = runtime::target_of(call.device);
    auto explanation = std::make_shared<detail::Explanation>(
        detail::Explanation{call.describe(program.source()), chip, call.arguments.blocks, program.traced().clone(),
                            passes::compile(program.masked(), chip)});
    measure_by_sample(*explanation, call.arguments, detail::reader_of(call));
    reports.emplace_back(explanation);
  });
  work();
  return reports;
}

Traffic count_traffic(const std::function<void()>& work) {
  Traffic traffic;
  runtime::SimulationObserver observer([&](const Function& threads, const simulator::Counts& counts) {
    for (const auto& [op, count] : counts) {
      // An asynchronous copy counts as an access to global memory.
      bool copies = !is_access(op->code), writes = copies ? op->code == Code::tma_store : Access(*op).writes;
      Space space = copies ? Space::global : threads.type(accessed_memory(*op)).space;
      if (space != Space::global && space != Space::shared) continue;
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
