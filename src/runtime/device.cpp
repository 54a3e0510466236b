#include "tegula/device.h"

#include <charconv>

#include "cuda/gpu.h"
#include "cuda/survey.h"
#include "support/text.h"

namespace tegula {

Device Device::best() {
  int ordinal = cuda::Survey::get().first_supported;
  return ordinal >= 0 ? cuda(ordinal) : cpu();
}

int Device::gpu_count() {
  int count = 0;
  if (cuda::Survey::get().has_gpu) cuda::check(cuda::Driver::get().device_count(&count), "counting GPUs");
  return count;
}

Device Device::named(std::string_view name) {
  for (Device device : {cpu(), reference(), sim(), cuda(), meta()}) {
    if (name == to_string(device)) return device;
  }
  if (name.starts_with("cuda:")) {
    int ordinal = 0;
    auto [end, error] = std::from_chars(name.begin() + 5, name.end(), ordinal);
    if (error == std::errc() && end == name.end() && ordinal >= 0) return cuda(ordinal);
  }
  fail("unknown device '", name, "'; there are cuda, cuda:N, cpu, sim, reference and meta");
}

void Device::synchronize() const {
  if (kind_ != Kind::cuda) return;
  cuda::UsingGpu scope(cuda::Gpu::get(ordinal_));
  cuda::check(cuda::Driver::get().synchronize(), "work on the GPU");
}

std::string to_string(Device device) {
  switch (device.kind()) {
    case Device::Kind::cpu: return "cpu";
    case Device::Kind::reference: return "reference";
    case Device::Kind::sim: return "sim";
    case Device::Kind::meta: return "meta";
    default: return device.ordinal() == 0 ? "cuda" : cat("cuda:", device.ordinal());
  }
}

}  // namespace tegula
