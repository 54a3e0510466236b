#include "explain/assessment.h"

#include <algorithm>

#include "cuda/emitter.h"
#include "runtime/disk_cache.h"
#include "support/numbers.h"

namespace tegula::detail {
namespace {

Roofline roofline_of(const Workload& work, const ir::Card& card) {
  double tensor_peak =
      work.tensor_element_bytes == 8 ? card.wide_operations : card.tensor_operations * 2 / work.tensor_element_bytes;
  bool is_on_tensor_cores = work.tensor_operations / tensor_peak > work.float_operations / card.float_operations;
  double operations = is_on_tensor_cores ? work.tensor_operations : work.float_operations;
  double peak = is_on_tensor_cores ? tensor_peak : card.float_operations;
  return {work.bytes / card.bytes, operations / peak, operations, peak};
}

}  // namespace

Occupancy occupancy_of(const ir::Function& threads, int registers, const ir::Target& target) {
  // Each quarter of a multiprocessor has its own register file. CUDA reserves some shared memory in each block.
  constexpr int64_t quarters = 4, register_step = 256, system_bytes = 1024, byte_step = 128;
  int64_t warps = threads.launched_warps();
  int64_t warps_in_quarter =
      target.block_registers / quarters / round_up(int64_t{std::max(registers, 1)} * warp_size, register_step);
  auto limit = [](int64_t blocks, const char* name) { return Occupancy{static_cast<int>(blocks), name}; };
  return std::min(
      {limit(target.resident_warps / warps, "warps"), limit(target.resident_blocks, "blocks"),
       limit(quarters * warps_in_quarter / warps, "registers"),
       limit((target.shared_bytes + system_bytes) / round_up(threads.schedule.shared_bytes + system_bytes, byte_step),
             "shared memory")},
      [](Occupancy a, Occupancy b) { return a.blocks < b.blocks; });
}

Assessment::Assessment(const Explanation& explanation)
    : roofline(roofline_of(explanation.workload, explanation.target.card)) {
  const ir::Function& threads = explanation.compiled.threads;
  if (cuda::has_nvrtc()) {
    resources = resources_of(runtime::compile_cached(cuda::emit(threads), explanation.target));
    occupancy = occupancy_of(threads, resources->registers, explanation.target);
  }
  findings = find_costs(explanation, *this);
}

}  // namespace tegula::detail
