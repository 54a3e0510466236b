#include "cuda/module.h"

#include <atomic>
#include <mutex>

#include "cuda/nvrtc.h"

namespace tegula::cuda {
namespace {

struct Collectors {
  std::mutex mutex;
  std::set<LaunchedModules*> all;
};

Collectors& collectors() {
  static auto& collectors = *new Collectors;
  return collectors;
}

/// Lets a launch skip the collectors' lock unless a graph is being captured.
std::atomic<int> collector_count = 0;

}  // namespace

Module::Module(const Gpu& gpu, const std::string& cubin, const std::string& entry, int threads, int64_t shared_bytes)
    : gpu_(gpu), threads_(threads), shared_bytes_(shared_bytes) {
  const Driver& driver = Driver::get();
  ManagingGpu scope(gpu);
  Handle module = nullptr;
  int status = driver.load_module(&module, cubin.data());
  if (status != 0) check_driver_loads_nvrtc();
  check(status, "loading a kernel");
  module_ = owned(module, driver.unload_module, gpu);
  check(driver.module_function(&function_, module, entry.c_str()), "finding a kernel in its module");
  check(driver.set_function_attribute(function_, function_dynamic_shared_bytes, static_cast<int>(shared_bytes)),
        "reserving shared memory");
}

void Module::launch(int64_t blocks, void** parameters, Handle stream, bool is_early) const {
  if (collector_count > 0) LaunchedModules::add_to_all(module_);
  UsingGpu scope(gpu_);
  static constexpr LaunchAttribute early{launch_overlaps, {1}};
  LaunchOptions options{
      {static_cast<unsigned>(blocks), 1, 1}, {threads_, 1, 1}, shared_bytes_, stream, &early, is_early ? 1U : 0U};
  check_queued(Driver::get().launch_with(&options, function_, parameters, nullptr), "launching a kernel", gpu_, stream);
}

LaunchedModules::LaunchedModules() {
  std::lock_guard lock(collectors().mutex);
  collectors().all.insert(this);
  ++collector_count;
}

LaunchedModules::~LaunchedModules() {
  std::lock_guard lock(collectors().mutex);
  collectors().all.erase(this);
  --collector_count;
}

LaunchedModules::Shares LaunchedModules::so_far() const {
  std::lock_guard lock(collectors().mutex);
  return shares_;
}

void LaunchedModules::add_to_all(const std::shared_ptr<void>& module) {
  std::lock_guard lock(collectors().mutex);
  for (LaunchedModules* collector : collectors().all) collector->shares_.insert(module);
}

}  // namespace tegula::cuda
