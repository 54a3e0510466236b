// `tegula info`: what this machine has, and what it lacks.
#include <iostream>

#include "commands.h"
#include "cpu/host_compiler.h"
#include "cuda/gpu.h"
#include "runtime/disk_cache.h"
#include "support/table.h"
#include "support/text.h"
#include "tegula/stream.h"

namespace tegula::tool {
namespace {

/// What `find` gives, or why it could not.
std::string found_or_why(const std::function<std::string()>& find) {
  try {
    return find();
  } catch (const Error& error) {
    return cat("missing: ", error.what());
  }
}

/// The best of a few copies. One within a device both reads and writes its bytes.
std::string bandwidth(const Array& from, const Array& to, Device gpu) {
  Stream stream(gpu);
  double least = 1e9;
  for (int round = 0; round < 5; ++round) {
    Event start = stream.record();
    copy(from, to, stream);
    least = std::min(least, stream.record().seconds_since(start));
  }
  return cat(fixed(static_cast<double>(from.element_count()) * (from.device() == to.device() ? 2 : 1) / least / 1e9, 0),
             " GB/s");
}

std::string measured_bandwidths(Device gpu, int64_t free_bytes) {
  int64_t bytes = std::min<int64_t>(int64_t{1} << 30, free_bytes / 4), part = bytes / 8;
  Array first = Array::zeros({bytes}, u8, gpu), second = Array::zeros({bytes}, u8, gpu),
        host = Array::pinned({part}, u8, gpu);
  return cat("copy ", bandwidth(first, second, gpu), ", from the host ", bandwidth(host, first.narrow(0, 0, part), gpu),
             ", to the host ", bandwidth(first.narrow(0, 0, part), host, gpu));
}

void add_gpu(Table& table, int ordinal) {
  const cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const cuda::Driver& driver = cuda::Driver::get();
  cuda::UsingGpu scope(gpu);
  auto attribute = [&](int which) { return cuda::device_attribute(ordinal, which); };
  size_t free = 0, total = 0;
  cuda::check(driver.memory_info(&free, &total), "reading the GPU's free memory");
  table.push_back({cat("cuda:", ordinal), cat(gpu.name, ", ", gpu.target.name)});
  table.push_back(
      {"  multiprocessors", cat(gpu.target.multiprocessors, ", each with ", attribute(cuda::device_resident_threads),
                                " threads, ", attribute(cuda::device_resident_registers), " registers and ",
                                attribute(cuda::device_resident_shared_bytes) >> 10, " KiB of shared memory")});
  table.push_back({"  L2", cat(attribute(cuda::device_l2_bytes) >> 20, " MiB")});
  table.push_back({"  memory", cat(total >> 20, " MiB, of which ", free >> 20, " are free")});
  table.push_back({"  measured", found_or_why([&] {
                     return measured_bandwidths(Device::cuda(ordinal), static_cast<int64_t>(free));
                   })});
}

}  // namespace

void info_command() {
  Table table;
  // Asking for the first says what is wrong if there is none.
  for (int ordinal = 0, count = 1; ordinal < count; ++ordinal) {
    std::string trouble = found_or_why([&] {
      count = Device::gpu_count();
      add_gpu(table, ordinal);
      return "";
    });
    if (!trouble.empty()) table.push_back({count > 1 ? cat("GPU ", ordinal) : "GPU", trouble});
  }
  table.push_back({"NVRTC", found_or_why(cuda::describe_nvrtc)});
  table.push_back({"C++ compiler", cpu::host_compiler().empty()
                                       ? "missing: the device cpu interprets kernels; set TEGULA_CXX"
                                       : cpu::host_compiler()});
  table.push_back({"cache", found_or_why(runtime::describe_cache)});
  std::cout << format_table(table);
}

}  // namespace tegula::tool
