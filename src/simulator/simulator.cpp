#include "simulator/simulator.h"

#include <algorithm>
#include <utility>

#include "simulator/warp.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

constexpr int64_t sampled_blocks = 5;
/// Few enough that even a small grid gives each persistent block several tiles.
constexpr int64_t persistent_blocks = 3;

std::string describe_stop(const Warp& warp) {
  return cat("warp ", warp.number(),
             warp.position() != nullptr ? cat(" waits at ", warp.position()->where) : " has finished");
}

void run_cluster(Launch& launch, std::vector<Warp>& warps) {
  launch.poller.poll();
  launch.memory.start_cluster();
  launch.cluster_gate = {};
  launch.barriers.clear();
  launch.ping_pong_barriers.clear();
  launch.mbarriers.clear();
  launch.agents = static_cast<int>(warps.size()) * agents_per_warp;
  for (Warp& warp : warps) warp.start();
  for (bool moved = true; moved; launch.memory.check_reads()) {
    moved = false;
    for (Warp& warp : warps) moved = warp.run() || moved;
  }
  for (auto [sector, use] : std::exchange(launch.loaded, {}))
    launch.seen.unused_bytes[use.first] += sector_bytes - std::popcount(use.second);
  auto stuck = std::find_if(warps.begin(), warps.end(), [](const Warp& warp) { return warp.position() != nullptr; });
  if (stuck == warps.end()) return;
  auto other =
      std::find_if(warps.begin(), warps.end(), [&](const Warp& warp) { return warp.position() != stuck->position(); });
  fail_at(stuck->position()->where, "deadlock in block ", stuck->block(), ": ", describe_stop(*stuck),
          other != warps.end() ? ", but " + describe_stop(*other) : ", as all do");
}

Sample run(const ir::Function& threads, const ir::Arguments& arguments, int64_t step, bool dry) {
  Launch launch(threads, arguments, dry);
  std::vector<Warp> warps;
  for (int rank = 0; rank < threads.cluster_size(); ++rank) {
    for (int number = 0; number < threads.launched_warps(); ++number) warps.emplace_back(launch, rank, number);
  }
  launch.launched =
      launched_clusters(threads, arguments, dry ? arguments.blocks + 1 : persistent_blocks * threads.cluster_size());
  for (launch.cluster = 0; launch.cluster < launch.launched; launch.cluster += step) run_cluster(launch, warps);
  double share =
      static_cast<double>(launch.launched) / static_cast<double>(std::max<int64_t>(ceil_div(launch.launched, step), 1));
  for (auto& [region, visits] : launch.seen.visits)
    visits = {visits.sampled, visits.warps * share, visits.threads * share};
  return std::move(launch.seen);
}

}  // namespace

Counts simulate(const ir::Function& threads, const ir::Arguments& arguments) {
  return run(threads, arguments, 1, false).counts;
}

Sample sample(const ir::Function& threads, const ir::Arguments& arguments) {
  // An odd step meets more of the ways in which a tile can be misaligned.
  return run(threads, arguments, arguments.blocks / sampled_blocks | 1, true);
}

}  // namespace tegula::simulator
