#include "cuda/gpu.h"

#include <array>
#include <map>
#include <mutex>

#include "support/text.h"

namespace tegula::cuda {
namespace {

// From cuda.h.
constexpr int attribute_multiprocessors = 16, attribute_capability_major = 75, attribute_capability_minor = 76;
constexpr int function_max_dynamic_shared_bytes = 8;

Gpu open_gpu(int ordinal) {
  const Driver& driver = Driver::get();
  int count = 0, device = 0, major = 0, minor = 0;
  check(driver.device_count(&count), "counting GPUs");
  if (ordinal < 0 || ordinal >= count) fail("there is no GPU ", ordinal, "; this machine shows ", count);
  std::array<char, 256> name{};
  check(driver.device(&device, ordinal), "opening the GPU");
  check(driver.device_name(name.data(), name.size(), device), "reading the GPU's name");
  check(driver.device_attribute(&major, attribute_capability_major, device), "reading the GPU's capability");
  check(driver.device_attribute(&minor, attribute_capability_minor, device), "reading the GPU's capability");
  Gpu gpu{nullptr, name.data(), ir::Target::of_capability(10 * major + minor)};
  check(driver.device_attribute(&gpu.target.multiprocessors, attribute_multiprocessors, device), "sizing the GPU");
  check(driver.retain_primary_context(&gpu.context, device), "making the GPU's context");
  return gpu;
}

}  // namespace

const Gpu& Gpu::get(int ordinal) {
  // Never destroyed: a static Kernel or Array may outlive any other static object.
  static auto& gpus = *new std::map<int, Gpu>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  auto found = gpus.find(ordinal);
  return (found != gpus.end() ? found : gpus.emplace(ordinal, open_gpu(ordinal)).first)->second;
}

// At exit the driver may have shut down. Then these calls fail, and so, harmlessly, does the clean-up that follows.
UsingGpu::UsingGpu(const Gpu& gpu) {
  const Driver& driver = Driver::get();
  Handle current = nullptr;
  driver.current_context(&current);
  if (current == gpu.context) return;
  previous_ = current;
  driver.set_context(gpu.context);
}

UsingGpu::~UsingGpu() {
  if (previous_ != nullptr) Driver::get().set_context(previous_);
}

Module::Module(const Gpu& gpu, const std::string& cubin, const std::string& entry, int threads, int64_t shared_bytes)
    : gpu_(gpu), threads_(threads), shared_bytes_(shared_bytes) {
  const Driver& driver = Driver::get();
  ManagingGpu scope(gpu);
  check(driver.load_module(&module_, cubin.data()), "loading a kernel (is the driver older than NVRTC?)");
  check(driver.module_function(&function_, module_, entry.c_str()), "finding a kernel in its module");
  check(driver.set_function_attribute(function_, function_max_dynamic_shared_bytes, static_cast<int>(shared_bytes)),
        "reserving shared memory");
}

Module::~Module() {  // NOLINT(bugprone-exception-escape): the driver is loaded by now
  ManagingGpu scope(gpu_);
  Driver::get().unload_module(module_);
}

void Module::launch(int64_t blocks, void** parameters, Handle stream) const {
  UsingGpu scope(gpu_);
  check(Driver::get().launch(function_, blocks, 1, 1, threads_, 1, 1, shared_bytes_, stream, parameters, nullptr),
        "launching a kernel");
}

}  // namespace tegula::cuda
