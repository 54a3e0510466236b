// The mock driver's devices, contexts and memory.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "driver.h"

namespace tegula::mock {
namespace {

struct Allocation {
  size_t bytes;
  int gpu;
};

std::map<const char*, Allocation>& allocations() {
  static auto& all = *new std::map<const char*, Allocation>;
  return all;
}

Result allocate(void** memory, size_t bytes, bool is_on_gpu) {
  if (current_context() == nullptr) return invalid_context;
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  allocations()[static_cast<char*>(*memory)] = {bytes, is_on_gpu ? current_gpu() : -1};
  return success;
}

Result release(void* memory) {
  if (current_context() == nullptr) return invalid_context;
  for (int gpu = 0; gpu < std::ssize(machine().chips); ++gpu) primary_context(gpu).run_all();
  allocations().erase(static_cast<char*>(memory));
  std::free(memory);
  return success;
}

template <class T>
Result give(T* to, T value) {
  if (!machine().is_started) return not_initialised;
  *to = value;
  return success;
}

}  // namespace

Machine& machine() {
  static auto& one = *new Machine;
  return one;
}

Context*& current_context() {
  thread_local Context* current = nullptr;
  return current;
}

Context& primary_context(int gpu) {
  static auto& contexts = *new std::map<int, Context>;
  return contexts.try_emplace(gpu, Context{gpu, {gpu}}).first->second;
}

int current_gpu() { return current_context() != nullptr ? current_context()->gpu : -1; }

void set_current_gpu(int gpu) {
  machine().is_started = true;
  current_context() = gpu >= 0 ? &primary_context(gpu) : nullptr;
}

int owner_of(const void* address) {
  for (const auto& [begin, allocation] : allocations()) {
    if (address >= begin && address < begin + allocation.bytes) return allocation.gpu;
  }
  return -1;
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

Result cuInit(unsigned) {
  machine().is_started = true;
  return success;
}

Result cuDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return success;
}

Result cuGetErrorString(int, const char** text) {
  *text = "the mock refused";
  return success;
}

Result cuDeviceGetCount(int* count) { return give(count, static_cast<int>(machine().chips.size())); }

Result cuDeviceGet(int* device, int ordinal) {
  return ordinal < std::ssize(machine().chips) ? give(device, ordinal) : invalid_device;
}

Result cuDeviceGetName(char* name, int room, int device) {
  std::snprintf(name, room, "Mock sm_%d", machine().chips.at(device).capability);
  return success;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int multiprocessors = 16, major = 75, minor = 76, block_shared_bytes = 97;
  const Chip& chip = machine().chips.at(device);
  switch (attribute) {
    case multiprocessors: return give(value, 100);
    case major: return give(value, chip.capability / 10);
    case minor: return give(value, chip.capability % 10);
    case block_shared_bytes: return give(value, chip.shared_kib << 10);
    default: return invalid_value;
  }
}

Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  machine().contexts |= 1U << device;
  return give(context, &primary_context(device));
}

Result cuCtxGetCurrent(Context** context) { return give(context, current_context()); }

Result cuCtxSetCurrent(Context* context) {
  std::lock_guard lock(loading);
  ++machine().context_switches;
  return give(&current_context(), context);
}

Result cuCtxGetDevice(int* device) { return current_gpu() >= 0 ? give(device, current_gpu()) : invalid_context; }

Result cuCtxSynchronize() {
  if (current_context() == nullptr) return invalid_context;
  current_context()->run_all();
  return success;
}

Result cuMemAlloc_v2(void** memory, size_t bytes) { return allocate(memory, bytes, true); }
Result cuMemHostAlloc(void** memory, size_t bytes, unsigned) { return allocate(memory, bytes, false); }
Result cuMemFree_v2(void* memory) { return release(memory); }
Result cuMemFreeHost(void* memory) { return release(memory); }

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** results, void* address) {
  constexpr int memory_type = 2, is_managed = 8, ordinal = 9, on_device = 2;
  int gpu = owner_of(address);
  std::map<int, int> values{{memory_type, gpu >= 0 ? on_device : 0}, {is_managed, 0}, {ordinal, gpu}};
  for (unsigned i = 0; i < count; ++i) *static_cast<int*>(results[i]) = values.at(attributes[i]);
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tegula::mock
