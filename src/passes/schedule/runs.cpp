#include "passes/schedule/runs.h"

#include <algorithm>

#include "ir/fragments.h"

namespace tegula::passes {

using namespace ir;

bool is_work(const Function& function, const Op& op) {
  switch (op.code) {
    case Code::dot: return !is_wgmma(op);
    case Code::produce: return function.definition<RingOfStages>(op.as<Produce>().ring).filler != Filler::producers;
    case Code::wait: return op.as<Wait>().queue != Queue::wgmma;
    case Code::async_load:
    case Code::shared_buffer:
    case Code::shared_tile:
    case Code::transposed_tile:
    case Code::take:
    case Code::release:
    case Code::register_fence:
    case Code::expect: return false;
    default: break;
  }
  auto is_index = [&](Value value) { return function[value].recomputable; };
  return !op.regions.empty() || op.results.empty() || !std::ranges::all_of(op.operands, is_index) ||
         !std::ranges::all_of(op.results, is_index);
}

std::vector<Run> find_runs(const Function& function, const Region& region) {
  std::vector<Run> runs;
  bool is_open = false;
  for (size_t i = 0; i < region.ops.size(); ++i) {
    if (is_work(function, *region.ops[i])) is_open = false;
    if (!is_wgmma(*region.ops[i])) continue;
    if (!is_open) runs.push_back({i, i});
    runs.back().last = i;
    is_open = true;
  }
  return runs;
}

bool has_work(const Function& function, const Region& region, size_t begin, size_t end) {
  return std::any_of(region.ops.begin() + static_cast<int64_t>(begin), region.ops.begin() + static_cast<int64_t>(end),
                     [&](const Op* op) { return is_work(function, *op); });
}

}  // namespace tegula::passes
