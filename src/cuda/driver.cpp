#include "cuda/driver.h"

#include <cstdlib>

#include "cuda/library.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

const Library& driver_library() {
  static const Library library({"libcuda.so.1"});
  return library;
}

std::string describe_status(const Driver& driver, int status) {
  const char* text = nullptr;
  driver.error_string(status, &text);
  return cat(text != nullptr ? text : "unknown error", " (CUDA error ", status, ')');
}

Driver load_driver() {
  const Library& library = driver_library();
  if (!library.is_loaded())
    fail("no NVIDIA driver was found (", library.failure(), "); the devices cpu and sim need none");
  Driver driver{};
  library.bind(driver.error_string, "cuGetErrorString");
  library.bind(driver.device_count, "cuDeviceGetCount");
  library.bind(driver.device, "cuDeviceGet");
  library.bind(driver.device_name, "cuDeviceGetName");
  library.bind(driver.device_attribute, "cuDeviceGetAttribute");
  library.bind(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library.bind(driver.current_context, "cuCtxGetCurrent");
  library.bind(driver.set_context, "cuCtxSetCurrent");
  library.bind(driver.synchronize, "cuCtxSynchronize");
  library.bind(driver.allocate, "cuMemAlloc_v2");
  library.bind(driver.free, "cuMemFree_v2");
  library.bind(driver.allocate_pinned, "cuMemHostAlloc");
  library.bind(driver.free_pinned, "cuMemFreeHost");
  library.bind(driver.wait_for_event, "cuStreamWaitEvent");
  library.bind(driver.memory_info, "cuMemGetInfo_v2");
  library.bind(driver.copy_async, "cuMemcpyAsync");
  library.bind(driver.load_module, "cuModuleLoadData");
  library.bind(driver.unload_module, "cuModuleUnload");
  library.bind(driver.module_function, "cuModuleGetFunction");
  library.bind(driver.set_function_attribute, "cuFuncSetAttribute");
  library.bind(driver.resident_blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  library.bind(driver.launch, "cuLaunchKernel");
  library.bind(driver.encode_tensor_map, "cuTensorMapEncodeTiled");
  library.bind(driver.create_pool, "cuMemPoolCreate");
  library.bind(driver.set_pool_attribute, "cuMemPoolSetAttribute");
  library.bind(driver.allocate_on_stream, "cuMemAllocFromPoolAsync");
  library.bind(driver.free_on_stream, "cuMemFreeAsync");
  library.bind(driver.create_stream, "cuStreamCreate");
  library.bind(driver.destroy_stream, "cuStreamDestroy_v2");
  library.bind(driver.synchronize_stream, "cuStreamSynchronize");
  library.bind(driver.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  library.bind(driver.capture_status, "cuStreamIsCapturing");
  library.bind(driver.begin_capture, "cuStreamBeginCapture_v2");
  library.bind(driver.end_capture, "cuStreamEndCapture");
  library.bind(driver.instantiate_graph, "cuGraphInstantiateWithFlags");
  library.bind(driver.destroy_graph, "cuGraphDestroy");
  library.bind(driver.launch_graph, "cuGraphLaunch");
  library.bind(driver.destroy_graph_instance, "cuGraphExecDestroy");
  library.bind(driver.create_event, "cuEventCreate");
  library.bind(driver.destroy_event, "cuEventDestroy_v2");
  library.bind(driver.record_event, "cuEventRecord");
  library.bind(driver.synchronize_event, "cuEventSynchronize");
  library.bind(driver.elapsed_time, "cuEventElapsedTime");
  int (*initialise)(unsigned) = nullptr;
  library.bind(initialise, "cuInit");
  if (int status = initialise(0); status != 0)
    fail("the NVIDIA driver did not start: ", describe_status(driver, status));
  return driver;
}

/// By the management library, which a fork does not disturb. -1 if it cannot tell.
int count_installed_gpus() {
  Library nvml({"libnvidia-ml.so.1"});
  if (!nvml.is_loaded()) return -1;
  int (*start)() = nullptr, (*stop)() = nullptr, (*count_devices)(unsigned*) = nullptr;
  nvml.bind(start, "nvmlInit_v2");
  nvml.bind(stop, "nvmlShutdown");
  nvml.bind(count_devices, "nvmlDeviceGetCount_v2");
  if (start() != 0) return -1;
  unsigned count = 0;
  int status = count_devices(&count);
  stop();
  return status == 0 ? static_cast<int>(count) : -1;
}

bool probe_for_gpu() {
  if (!driver_library().is_loaded()) return false;
  int installed = count_installed_gpus();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (installed >= 0 && visible == nullptr) return installed > 0;
  if (installed >= 0) {
    // The list ends at its first entry that names no device.
    char* end = nullptr;
    int64_t first = std::strtol(visible, &end, 10);
    std::string_view list = visible;
    return end != visible ? first >= 0 && first < installed : list.starts_with("GPU-") || list.starts_with("MIG-");
  }
  try {
    int count = 0;
    return Driver::get().device_count(&count) == 0 && count > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

const Driver& Driver::get() {
  static const Driver driver = load_driver();
  return driver;
}

void check(int status, const char* action) {
  if (status != 0) fail(action, " failed: ", describe_status(Driver::get(), status));
}

bool has_gpu() {
  static const bool found = probe_for_gpu();
  return found;
}

}  // namespace tegula::cuda
