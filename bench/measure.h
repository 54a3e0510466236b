// The benchmark's tools: random data, hand-written CUDA, and timing.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cuda/module.h"
#include "tegula/array.h"

namespace tegula::bench {

/// Uniform in [-1, 1), made on the GPU.
Array random_array(const Shape& shape, DType dtype, uint32_t seed);

/// A row-major copy, made on the GPU. Reading a strided view on the host would transfer all that it spans.
Array packed_copy(const Array& view);

/// Compiles a `__global__` function called `entry`, in which `T` is `dtype`.
std::unique_ptr<cuda::Module> load_cuda(const std::string& source, DType dtype, int threads);

/// Each contender's median time in microseconds, over rounds in which they take turns.
std::vector<double> time_on_gpu(const std::vector<std::function<void()>>& contenders);
struct Rests {
  int rounds = 9, milliseconds = 40;
};
/// For many problems, each of which takes a few milliseconds at most.
inline constexpr Rests short_rests{5, 8};
/// The same, with a pause before each turn. A card at its power limit would give all contenders one slow clock.
std::vector<double> time_rested(const std::vector<std::function<void()>>& contenders, Rests rests = {});
/// The same for the host's time to queue the work.
std::vector<double> time_on_host(const std::vector<std::function<void()>>& contenders);

int64_t free_device_bytes();

}  // namespace tegula::bench
