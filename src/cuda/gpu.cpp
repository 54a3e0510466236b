#include "cuda/gpu.h"

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "support/text.h"

namespace tegula::cuda {
namespace {

struct OpenGpus {
  std::mutex mutex;
  std::map<int, Gpu> by_ordinal;
};

OpenGpus& open_gpus() {
  // Never destroyed: a static Kernel or Array may outlive any other static object.
  static auto& gpus = *new OpenGpus;
  return gpus;
}

Gpu open_gpu(int ordinal) {
  const Driver& driver = Driver::get();
  int count = 0, device = 0;
  check(driver.device_count(&count), "counting GPUs");
  if (ordinal < 0 || ordinal >= count) fail("there is no GPU ", ordinal, "; this machine shows ", count);
  std::array<char, 256> name{};
  check(driver.device(&device, ordinal), "opening the GPU");
  check(driver.device_name(name.data(), name.size(), device), "reading the GPU's name");
  Gpu gpu{ordinal, nullptr, name.data(), ir::Target::of_capability(capability_of(ordinal))};
  gpu.target.multiprocessors = device_attribute(ordinal, device_multiprocessors);
  check(driver.retain_primary_context(&gpu.context, device), "making the GPU's context");
  return gpu;
}

/// The ordinal of the GPU of the thread's current context, if it has one.
std::optional<int> current_ordinal() {
  const Driver& driver = Driver::get();
  int current = 0, device = 0;
  if (driver.context_device(&current) != 0) return std::nullopt;
  for (int ordinal = 0; driver.device(&device, ordinal) == 0; ++ordinal) {
    if (device == current) return ordinal;
  }
  return std::nullopt;
}

}  // namespace

const Gpu& Gpu::get(int ordinal) {
  auto& [mutex, gpus] = open_gpus();
  std::lock_guard lock(mutex);
  auto found = gpus.find(ordinal);
  return (found != gpus.end() ? found : gpus.emplace(ordinal, open_gpu(ordinal)).first)->second;
}

const Gpu& Gpu::of_stream(Handle stream) {
  const Driver& driver = Driver::get();
  Handle context = nullptr, previous = nullptr;
  check(driver.stream_context(stream, &context), "finding the stream's GPU");
  // The driver only reports the device of the current context, so switch to the stream's for a moment.
  driver.current_context(&previous);
  driver.set_context(context);
  std::optional<int> ordinal = current_ordinal();
  driver.set_context(previous);
  if (!ordinal) fail("the stream belongs to no GPU; was its context destroyed?");
  return get(*ordinal);
}

std::vector<const Gpu*> Gpu::in_use() {
  // The thread may have queued work of its own on a GPU that Tegula has not opened so far.
  if (std::optional<int> current = current_ordinal(); current && capability_of(*current) >= ir::least_capability)
    get(*current);
  auto& [mutex, gpus] = open_gpus();
  std::lock_guard lock(mutex);
  std::vector<const Gpu*> all;
  all.reserve(gpus.size());
  for (const auto& [ordinal, gpu] : gpus) all.push_back(&gpu);
  return all;
}

// At exit the driver may have shut down. Then these calls fail, and so, harmlessly, does the clean-up that follows.
UsingGpu::UsingGpu(const Gpu& gpu) {
  const Driver& driver = Driver::get();
  driver.current_context(&previous_);
  if (previous_ == gpu.context) return;
  driver.set_context(gpu.context);
  // To the CUDA runtime, a thread with no context is on GPU 0 already. Leaving that GPU's context in place therefore
  // changes nothing, and spares each later launch two calls.
  restores_ = previous_ != nullptr || gpu.ordinal != 0;
}

UsingGpu::~UsingGpu() {
  if (restores_) Driver::get().set_context(previous_);
}

std::shared_ptr<void> owned(Handle handle, int (*destroy)(Handle), const Gpu& gpu) {
  return {handle, [destroy, &gpu](Handle dead) {
            ManagingGpu scope(gpu);
            destroy(dead);
          }};
}

void check_queued(int status, const char* action, const Gpu& gpu, Handle stream) {
  if (status == error_invalid_handle && !is_default_stream(stream)) {
    if (int other = Gpu::of_stream(stream).ordinal; other != gpu.ordinal)
      fail(action, " failed: the arrays are on GPU ", gpu.ordinal, ", but the stream belongs to GPU ", other);
  }
  check(status, action);
}

}  // namespace tegula::cuda
