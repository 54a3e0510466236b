#include "cuda/emitter.h"
#include "cuda/module.h"
#include "explain/assessment.h"
#include "runtime/disk_cache.h"
#include "shipped.h"
#include "testing.h"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#endif

namespace tegula {
namespace {

detail::Occupancy occupancy(int warps, int registers, int shared_bytes, const ir::Target& target) {
  ir::Function threads("", {});
  threads.body.warps = warps;
  threads.schedule.shared_bytes = shared_bytes;
  return detail::occupancy_of(threads, registers, target);
}

// These are the most threads and blocks that ptxas lets a kernel's launch bounds ask for.
TEST(Occupancy, HasEachChipsLimits) {
  struct Case {
    int capability, threads, blocks;
  };
  for (auto [capability, threads, blocks] : {Case{80, 2048, 32},
                                             {86, 1536, 16},
                                             {87, 1536, 16},
                                             {88, 1536, 16},
                                             {89, 1536, 24},
                                             {90, 2048, 32},
                                             {100, 2048, 32},
                                             {103, 2048, 32},
                                             {110, 1536, 24},
                                             {120, 1536, 24},
                                             {121, 1536, 24}}) {
    ir::Target target = ir::Target::of_capability(capability);
    EXPECT_EQ(occupancy(4, 16, 0, target).blocks * 4 * warp_size, threads) << target.name;
    EXPECT_EQ(occupancy(1, 16, 0, target).blocks, blocks) << target.name;
  }
}

TEST(Occupancy, NamesItsLimit) {
  struct Case {
    int warps, registers, shared_bytes, blocks;
    const char* limit;
  };
  for (auto [warps, registers, shared_bytes, blocks, limit] : {Case{8, 32, 0, 8, "warps"},
                                                               {1, 16, 0, 32, "blocks"},
                                                               {8, 33, 0, 6, "registers"},
                                                               {4, 32, 48 << 10, 4, "shared memory"}}) {
    detail::Occupancy found = occupancy(warps, registers, shared_bytes, ir::Target::hopper());
    EXPECT_EQ(found.blocks, blocks);
    EXPECT_STREQ(found.limit, limit);
  }
}

#if __has_include(<cuda_occupancy.h>)

/// What the toolkit's calculator says, or nothing if it does not know the chip.
std::optional<int> toolkits_blocks(const ir::Target& target, int warps, int registers, int shared_bytes) {
  constexpr int reserved_bytes = 1024;
  cudaOccDeviceProp chip;
  chip.computeMajor = target.capability / 10;
  chip.computeMinor = target.capability % 10;
  chip.maxThreadsPerBlock = 1024;
  chip.maxThreadsPerMultiprocessor = target.resident_warps * warp_size;
  chip.regsPerBlock = chip.regsPerMultiprocessor = target.block_registers;
  chip.warpSize = warp_size;
  chip.numSms = target.multiprocessors;
  chip.sharedMemPerBlock = 48 << 10;
  chip.sharedMemPerBlockOptin = target.shared_bytes;
  chip.sharedMemPerMultiprocessor = target.shared_bytes + reserved_bytes;
  chip.reservedSharedMemPerBlock = reserved_bytes;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  kernel.numRegs = registers;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = shared_bytes;
  cudaOccDeviceState state;
  cudaOccResult result{};
  cudaOccError status =
      cudaOccMaxActiveBlocksPerMultiprocessor(&result, &chip, &kernel, &state, warps * warp_size, shared_bytes);
  if (status == CUDA_OCC_ERROR_UNKNOWN_DEVICE) return std::nullopt;
  return status == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : -1;
}

TEST(Occupancy, AgreesWithTheToolkitsCalculator) {
  for (int capability : {80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121}) {
    ir::Target target = ir::Target::of_capability(capability);
    if (capability > 90 && !toolkits_blocks(target, 1, 16, 0)) continue;
    for (int warps : {1, 3, 4, 8, 12, 32}) {
      for (auto [registers, shared_bytes] : {std::pair{16, 0}, {33, 100}, {64, 5000}, {40, 49000}, {168, 99 << 10}}) {
        EXPECT_EQ(occupancy(warps, registers, shared_bytes, target).blocks,
                  toolkits_blocks(target, warps, registers, shared_bytes))
            << target.name << ": " << warps << " warps, " << registers << " registers, " << shared_bytes << " bytes";
      }
    }
  }
}

#else

TEST(Occupancy, AgreesWithTheToolkitsCalculator) { GTEST_SKIP() << "the build found no cuda_occupancy.h"; }

#endif

TEGULA_GPU_SUITE(Occupancies);

TEST_P(Occupancies, AreTheDriversForTheShippedKernels) {
  const cuda::Gpu& gpu = cuda::Gpu::get(0);
  cuda::UsingGpu scope(gpu);
  auto call_all = [] {
    call_each_forward_kernel(bf16);
    call_each_forward_kernel(f32);
    call_each_backward_kernel(bf16);
  };
  for (const Report& report : explain(call_all, gpu.target.name)) {
    const detail::Explanation& explanation = detail::Explanation::of(report);
    const ir::Function& threads = explanation.compiled.threads;
    int block = threads.launched_warps() * warp_size, resident = 0;
    cuda::Module module(gpu, runtime::compile_cached(report.cuda(), gpu.target).cubin, cuda::entry_name(threads), block,
                        threads.schedule.shared_bytes);
    cuda::check(cuda::Driver::get().resident_blocks(&resident, module.function(), block, threads.schedule.shared_bytes),
                "asking for the occupancy");
    EXPECT_EQ(detail::Assessment(explanation).occupancy.value_or(detail::Occupancy{}).blocks, resident)
        << explanation.call;
  }
}

}  // namespace
}  // namespace tegula
