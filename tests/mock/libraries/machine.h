// The machine that the mocks of the driver and of NVML show. A test sets it up, and then reads what happened to it.
// Threads may load kernels at once, as those of a tuner do. For all else they must take turns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tegula::mock {

struct Chip {
  int capability = 90;
  /// The most that a block can have.
  int shared_kib = 227;
};

struct Launch {
  int gpu;
  /// The kernel's first parameter.
  void* data;
  unsigned shared_bytes;
  /// The mock NVRTC's whole output, such as "NVRTC 13.99 for sm_90a".
  std::string code;
};

struct Machine {
  /// In CUDA's order. NVML lists them backwards, since a real machine's two orders can differ too.
  std::vector<Chip> chips = {{}, {}};
  int driver_version = 13000;
  bool has_nvml = true;

  /// Whether this process has called cuInit, after which a forked child could not use CUDA.
  bool is_started = false;
  /// For each GPU, as a bit: whether its primary context was made, which takes a real card's memory.
  unsigned contexts = 0;
  int context_switches = 0, loaded_modules = 0;
  /// Those that have run. Queued work runs only once something waits for it.
  std::vector<Launch> launches;
  /// For each call of cuTensorMapEncodeTiled, all that it was given as numbers.
  std::vector<std::vector<uint64_t>> tensor_maps;
};

Machine& machine();

/// The GPU of this thread's context, or -1 if it has none.
int current_gpu();
/// As cudaSetDevice does. -1 leaves the thread without a context.
void set_current_gpu(int gpu);

}  // namespace tegula::mock
