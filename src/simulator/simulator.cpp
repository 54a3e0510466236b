#include "simulator/simulator.h"

#include <algorithm>

#include "simulator/warp.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

constexpr int64_t sampled_blocks = 5;

std::string describe_stop(const ir::Op* barrier) {
  return barrier != nullptr ? cat("waits at ", barrier->where) : "has finished";
}

void run_block(Launch& launch, std::vector<Warp>& warps) {
  launch.memory.start_block();
  for (Warp& warp : warps) warp.start();
  for (launch.epoch = 0;; ++launch.epoch) {
    const ir::Op* barrier = warps[0].run();
    for (size_t i = 1; i < warps.size(); ++i) {
      const ir::Op* other = warps[i].run();
      if (other == barrier) continue;
      fail_at((barrier != nullptr ? barrier : other)->where, "deadlock in block ", launch.block, ": warp 0 ",
              describe_stop(barrier), ", but warp ", i, ' ', describe_stop(other));
    }
    launch.memory.check_reads();
    if (barrier == nullptr) return;
  }
}

Counts run(const ir::Function& threads, const ir::Arguments& arguments, int64_t step, bool dry) {
  Launch launch(threads, arguments, dry);
  std::vector<Warp> warps;
  warps.reserve(threads.body.warps);
  for (int number = 0; number < threads.body.warps; ++number) warps.emplace_back(launch, number);
  for (launch.block = 0; launch.block < arguments.blocks; launch.block += step) run_block(launch, warps);
  return std::move(launch.memory.counts);
}

}  // namespace

Counts simulate(const ir::Function& threads, const ir::Arguments& arguments) {
  return run(threads, arguments, 1, false);
}

Counts sample(const ir::Function& threads, const ir::Arguments& arguments) {
  // An odd step meets more of the ways in which a tile can be misaligned.
  return run(threads, arguments, arguments.blocks / sampled_blocks | 1, true);
}

}  // namespace tegula::simulator
