#include "call_costs.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "measure.h"
#include "runtime/disk_cache.h"
#include "support/text.h"
#include "tegula/tegula.h"

namespace tegula::bench {
namespace {

void added(Tensor a, Tensor b, Tensor c) {
  auto A = a.tiles({1024}), B = b.tiles({1024}), C = c.tiles({1024});
  auto [i] = grid(C);
  store(C(i), load(A(i)) + load(B(i)));
}

/// Points the disk cache at a new, empty folder while it lives.
class EmptyCache {
 public:
  EmptyCache() { setenv("TEGULA_CACHE_DIR", folder_.c_str(), 1); }
  ~EmptyCache() {
    setenv("TEGULA_CACHE_DIR", usual_.c_str(), 1);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  EmptyCache(const EmptyCache&) = delete;
  EmptyCache& operator=(const EmptyCache&) = delete;

 private:
  std::string usual_ = runtime::cache_folder();
  std::filesystem::path folder_ = std::filesystem::temp_directory_path() / cat("tegula-bench-", getpid());
};

double cold_first_call_ms() {
  EmptyCache cache;
  Device gpu = Device::cuda();
  Array feats = Array::zeros({1024, 8, 3}, f32, gpu), points = Array::zeros({1024, 3}, f32, gpu);
  auto start = std::chrono::steady_clock::now();
  ops::trilinear(feats, points);
  gpu.synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

CallCosts measure_call_costs() {
  double first_call = cold_first_call_ms();
  Array a = random_array({1024}, f32, 1), b = random_array({1024}, f32, 2), c = random_array({1024}, f32, 3);
  Kernel kernel(added, "added");
  auto bare = load_cuda(R"(extern "C" __global__ void entry(const T* a, const T* b, T* c, int n) {
    if (threadIdx.x < n) c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
  })",
                        f32, 1024);
  std::array pointers{a.data(), b.data(), c.data()};
  int count = 1024;
  std::array<void*, 4> parameters{pointers.data(), &pointers[1], &pointers[2], &count};
  auto* launch = cuda::Driver::get().launch;
  std::vector<double> times = time_on_host({
      [&] { kernel(a, b, c); },
      [&] { ops::add(a, b, c); },
      [&] {
        cuda::check(launch(bare->function(), 1, 1, 1, 1024, 1, 1, 0, nullptr, parameters.data(), nullptr), "a launch");
      },
  });
  return {first_call, times[0], times[1], times[2]};
}

}  // namespace tegula::bench
