#include "simulator/simulator.h"

#include <algorithm>
#include <utility>

#include "simulator/warp.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

/// The larger sample is for kernels whose blocks differ much in their work.
constexpr int64_t small_sample = 5, large_sample = 61;
/// No larger sample is taken if it would run more instructions than about this.
constexpr int64_t affordable_instructions = 10'000'000;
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

/// Runs every `step`th cluster, and returns how many instructions each one took.
std::vector<int64_t> run(Launch& launch, int64_t step) {
  std::vector<Warp> warps;
  for (int rank = 0; rank < launch.function.cluster_size(); ++rank) {
    for (int number = 0; number < launch.function.launched_warps(); ++number) warps.emplace_back(launch, rank, number);
  }
  std::vector<int64_t> instructions;
  for (launch.cluster = 0; launch.cluster < launch.launched; launch.cluster += step) {
    run_cluster(launch, warps);
    if (launch.dry) instructions.push_back(std::exchange(launch.instructions, 0));
  }
  return instructions;
}

/// Estimates the whole launch from the `sampled` clusters that ran.
Sample scaled_up(Launch& launch, size_t sampled) {
  auto launched = static_cast<double>(launch.launched);
  double share = launched / static_cast<double>(std::max<size_t>(sampled, 1));
  for (auto& [region, visits] : launch.seen.visits)
    visits = {visits.sampled, visits.warps * share, visits.threads * share};
  for (const auto& [line, updates] : launch.updated_lines) {
    // Only a line that nearly all sampled clusters update is likely to be updated by the others too.
    double total = 0;
    for (auto [cluster, count] : updates.by_cluster) total += count;
    bool is_common = 5 * updates.by_cluster.size() >= 4 * sampled;
    double& busiest = launch.seen.busiest_line[updates.first];
    busiest = std::max(busiest, is_common ? total * share : total);
  }
  return std::move(launch.seen);
}

}  // namespace

Counts simulate(const ir::Function& threads, const ir::Arguments& arguments) {
  Launch launch(threads, arguments, false);
  launch.launched = launched_clusters(threads, arguments, persistent_blocks * threads.cluster_size());
  run(launch, 1);
  return std::move(launch.seen.counts);
}

Sample sample(const ir::Function& threads, const ir::Arguments& arguments, int64_t multiprocessors,
              const ArgumentReader& read) {
  // A producer's tiles are costly to simulate and independent, so each gets a block of its own.
  if (threads.schedule.producer_warps > 0) multiprocessors = arguments.blocks + 1;
  for (int64_t size = small_sample;; size = large_sample) {
    Launch launch(threads, arguments, true);
    launch.read = read;
    launch.launched = launched_clusters(threads, arguments, multiprocessors);
    // An odd step meets more of the ways in which a tile can be misaligned.
    std::vector<int64_t> instructions = run(launch, launch.launched / size | 1);
    std::ranges::sort(instructions);
    bool wants_more = size == small_sample && launch.launched > 2 * size && instructions.back() > 2 * instructions[1] &&
                      instructions.back() * large_sample < affordable_instructions;
    if (!wants_more) return scaled_up(launch, instructions.size());
  }
}

}  // namespace tegula::simulator
