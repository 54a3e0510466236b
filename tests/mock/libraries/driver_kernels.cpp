// The mock driver's modules, launches and tensor maps.
#include "driver.h"

namespace tegula::mock {
namespace {

int number_after(const std::string& text, const std::string& words) {
  return std::stoi(text.substr(text.find(words) + words.size()));
}

/// Machine code runs on its own chip and, unless its name ends in "a", on the later ones of the same major version.
bool runs_on(const std::string& code, int gpu) {
  int made_for = number_after(code, "sm_"), chip = machine().chips.at(gpu).capability;
  return chip == made_for || (!code.ends_with('a') && chip > made_for && chip / 10 == made_for / 10);
}

Result load(Module** module, const char* code, int gpu) {
  if (number_after(code, "NVRTC ") > machine().driver_version / 1000) return invalid_image;
  if (gpu >= 0 && !runs_on(code, gpu)) return no_binary_for_gpu;
  std::lock_guard lock(loading);
  *module = keep(Module{gpu, code});
  ++machine().loaded_modules;
  return success;
}

Result allow_shared_bytes(Module* module, int gpu, int bytes) {
  if (bytes > machine().chips.at(gpu).shared_kib << 10) return invalid_value;
  module->shared_bytes.at(gpu) = bytes;
  return success;
}

Result give_function(Module** function, Module* module) {
  *function = module;
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

Result cuModuleLoadData(Module** module, const char* code) {
  return current_gpu() >= 0 ? load(module, code, current_gpu()) : invalid_context;
}

Result cuLibraryLoadData(Module** module, const char* code, int*, void**, unsigned, int*, void**, unsigned) {
  return load(module, code, -1);
}

Result cuModuleUnload(Module* module) {
  if (module->gpu != current_gpu()) return invalid_context;
  module->is_loaded = false;
  --machine().loaded_modules;
  return success;
}

Result cuModuleGetFunction(Module** function, Module* module, const char*) { return give_function(function, module); }
Result cuLibraryGetKernel(Module** function, Module* module, const char*) { return give_function(function, module); }
Result cuFuncSetAttribute(Module* module, int, int bytes) { return allow_shared_bytes(module, module->gpu, bytes); }
Result cuKernelSetAttribute(int, int bytes, Module* module, int gpu) { return allow_shared_bytes(module, gpu, bytes); }

Result cuLaunchKernel(Module* module, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes,
                      Stream* handle, void** parameters, void**) {
  Stream* stream = resolve(handle);
  if (stream == nullptr) return invalid_context;
  if (!module->is_loaded || (module->gpu >= 0 && module->gpu != stream->gpu)) return invalid_handle;
  if (!runs_on(module->code, stream->gpu)) return no_binary_for_gpu;
  if (static_cast<int>(shared_bytes) > module->shared_bytes.at(stream->gpu)) return invalid_value;
  if (stream->capture) stream->capture->modules.push_back(module);
  Launch launch{stream->gpu, *static_cast<void**>(parameters[0]), shared_bytes, module->code};
  stream->add([launch] {
    machine().launches.push_back(launch);
    if (owner_of(launch.data) == launch.gpu) *static_cast<float*>(launch.data) += 1;
  });
  return success;
}

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  Stream* stream;
};

Result cuLaunchKernelEx(const LaunchConfig* config, Module* module, void** parameters, void** extra) {
  return cuLaunchKernel(module, config->grid[0], 1, 1, config->block[0], 1, 1, config->shared_bytes, config->stream,
                        parameters, extra);
}

Result cuTensorMapEncodeTiled(void*, unsigned type, unsigned rank, uint64_t address, const uint64_t* sizes,
                              const uint64_t* strides, const unsigned* box, const unsigned* steps, unsigned interleave,
                              unsigned swizzle, unsigned promotion, unsigned fill) {
  if (current_context() == nullptr) return invalid_context;
  if (address % 16 != 0) return invalid_value;
  std::vector<uint64_t> all{type, rank, address, interleave, swizzle, promotion, fill};
  for (unsigned axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 0) return invalid_value;
    all.insert(all.end(), {sizes[axis], axis > 0 ? strides[axis - 1] : 0, box[axis], steps[axis]});
  }
  machine().tensor_maps.push_back(all);
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tegula::mock
