#include <filesystem>
#include "../../ops/gradients.h"
#include "cuda/emitter.h"
#include "cuda/module.h"
#include "explain/assessment.h"
#include "runtime/disk_cache.h"
#include "testing.h"

namespace tegula {
namespace {

TEST(Occupancy, NamesItsLimit) {
  struct Case {
    int warps, registers, shared_bytes, blocks;
    const char* limit;
  };
  for (auto [warps, registers, shared_bytes, blocks, limit] : {Case{8, 32, 0, 8, "warps"},
                                                               {1, 16, 0, 32, "blocks"},
                                                               {8, 33, 0, 6, "registers"},
                                                               {4, 32, 48 << 10, 4, "shared memory"}}) {
    ir::Function threads("", {});
    threads.body.warps = warps;
    threads.shared_bytes = shared_bytes;
    detail::Occupancy found = detail::occupancy_of(threads, registers, ir::Target::hopper());
    EXPECT_EQ(found.blocks, blocks);
    EXPECT_STREQ(found.limit, limit);
  }
}

void call_each_forward_kernel(DType dtype) {
  auto x = [&](const Shape& shape) { return meta(shape, dtype); };
  ops::add(x({1 << 24}), x({1 << 24}));
  ops::transpose(x({8192, 8191}));
  for (int64_t features : {3, 256}) ops::trilinear(x({65536, 8, features}), x({65536, 3}));
  for (int64_t length : {4096, 50257, 1 << 20}) {
    ops::softmax(x({512, length}));
    ops::cumsum(x({512, length}));
    ops::rms_norm(x({512, length}), {x({length})});
    ops::layer_norm(x({512, length}), {x({length}), x({length})});
  }
  ops::grid_sample(x({1, 16, 64, 64, 64}), x({1, 1 << 20, 3}));
  for (int64_t rows : {128, 4096}) ops::matmul(x({rows, 16384}), x({16384, 512}));
  for (int64_t queries : {1, 4096}) ops::attention(x({2, 8, queries, 128}), x({2, 8, 4096, 128}), x({2, 8, 4096, 128}));
}

void call_each_backward_kernel(DType dtype) {
  auto x = [&](const Shape& shape) { return meta(shape, dtype); };
  auto rows = [&] { return x({8192, 4096}); };
  auto feats = [&] { return x({65536, 8, 16}); };
  auto points = [&] { return x({65536, 3}); };
  ops::sum_middle(x({4, 8192, 512}), x({4, 512}), {});
  ops::softmax_backward(rows(), rows(), rows(), {});
  ops::norm_backward(rows(), rows(), {x({4096})}, true, rows(), x({4096}), x({4096}), {});
  ops::trilinear_backward(feats(), points(), x({65536, 16}), feats(), points(), {});
  ops::trilinear_second(feats(), points(), x({65536, 16}), feats(), points(), feats(), points(), x({65536, 16}), {});
  for (bool repeatable : {false, true}) {
    ops::grid_sample_backward(x({1, 16, 64, 64}), x({1, 65536, 2}), x({1, 16, 65536}), {}, repeatable,
                              x({1, 16, 64, 64}), x({1, 65536, 2}), {});
  }
}

TEGULA_GPU_SUITE(Occupancies);

TEST_P(Occupancies, AreTheDriversForEveryShippedKernel) {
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
                        threads.shared_bytes);
    cuda::check(cuda::Driver::get().resident_blocks(&resident, module.function(), block, threads.shared_bytes),
                "asking for the occupancy");
    EXPECT_EQ(detail::Assessment(explanation).occupancy.value_or(detail::Occupancy{}).blocks, resident)
        << explanation.call;
  }
}

TEST(Occupancy, IsCheckedForEachKernelInOps) {
  std::set<std::string> names;
  for (const Report& report : explain([] {
         call_each_forward_kernel(bf16);
         call_each_backward_kernel(bf16);
       }))
    names.insert(detail::Explanation::of(report).compiled.threads.name);
  int written = 0;
  for (const auto& file :
       std::filesystem::directory_iterator(std::filesystem::path(__FILE__).parent_path() / "../../ops"))
    written += count_of(InputFile(file.path()).read(SIZE_MAX), "_kernel(");
  EXPECT_EQ(std::ssize(names), written);
}

}  // namespace
}  // namespace tegula
