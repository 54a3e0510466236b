#include "measure.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/disk_cache.h"
#include "support/text.h"
#include "tegula/tegula.h"

namespace tegula::bench {
namespace {

using Work = std::function<void()>;

void random_kernel(Tensor out, const Tile& seed) {
  auto Out = out.tiles({1024});
  auto [i] = grid(Out);
  store(Out(i), 2 * random_uniform(seed, i * 1024 + arange(1024)) - 1);
}

void pack_kernel(Tensor from, Tensor to) {
  Tile rest = grid(to.tiles({256}))[0] * 256 + arange(256), offsets = zeros({256}, i64), places = rest;
  for (int axis = from.rank(); axis-- > 0; rest = rest / from.size(axis))
    offsets += rest % from.size(axis) * from.stride(axis);
  store(to.at(places), load(from.data() + offsets, {.mask = places < to.size(0)}));
}

std::vector<double> interleaved_medians(const std::vector<Work>& contenders, int rounds,
                                        const std::function<double(const Work&)>& time) {
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) times[i].push_back(time(contenders[i]));
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

}  // namespace

Array random_array(const Shape& shape, DType dtype, uint32_t seed) {
  static const Kernel kernel(random_kernel, "random");
  Array array = Array::empty(shape, dtype, Device::cuda());
  kernel(array.as_strided({array.element_count()}, {1}), seed);
  return array;
}

Array packed_copy(const Array& view) {
  static const Kernel kernel(pack_kernel, "pack");
  Array array = Array::empty(view.shape(), view.dtype(), view.device());
  kernel(view, array.as_strided({array.element_count()}, {1}));
  return array;
}

std::unique_ptr<cuda::Module> load_cuda(const std::string& source, DType dtype, int threads) {
  const char* bfloat = R"(struct T {
    unsigned short bits;
    __device__ T(float x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
  };)";
  ensure(dtype == f32 || dtype == bf16, "the naive kernels take f32 or bf16");
  const cuda::Gpu& gpu = cuda::Gpu::get(0);
  cuda::Binary binary = runtime::compile_cached(cat(dtype == f32 ? "typedef float T;" : bfloat, source), gpu.target);
  return std::make_unique<cuda::Module>(gpu, binary.cubin, "entry", threads, 0);
}

std::vector<double> time_on_gpu(const std::vector<Work>& contenders) {
  return interleaved_medians(contenders, 9, [](const Work& work) {
    constexpr int calls = 5;

    work();  // Keeps the GPU busy while the timed calls are queued.
    Event start = Stream().record();
    for (int i = 0; i < calls; ++i) work();
    return 1e6 * Stream().record().seconds_since(start) / calls;
  });
}

std::vector<double> time_rested(const std::vector<Work>& contenders, Rests rests) {
  static const Array busywork = Array::empty({1 << 25}, f32, Device::cuda());
  return interleaved_medians(contenders, rests.rounds, [&](const Work& work) {
    std::this_thread::sleep_for(std::chrono::milliseconds(rests.milliseconds));
    copy(busywork.narrow(0, 0, 1 << 24), busywork.narrow(0, 1 << 24, 1 << 24));  // Hides the time to queue the work.
    Event start = Stream().record();
    work();
    return 1e6 * Stream().record().seconds_since(start);
  });
}

std::vector<double> time_on_host(const std::vector<Work>& contenders) {
  return interleaved_medians(contenders, 101, [](const Work& work) {
    constexpr int calls = 200;  // Few enough that the driver's queue never fills.
    Device::cuda().synchronize();
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
  });
}

int64_t free_device_bytes() {
  size_t free = 0, total = 0;
  cuda::check(cuda::Driver::get().memory_info(&free, &total), "reading the GPU's free memory");
  return static_cast<int64_t>(free);
}

}  // namespace tegula::bench
