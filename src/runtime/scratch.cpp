#include <array>
#include <map>
#include <mutex>

#include "cuda/gpu.h"

#include "runtime/storage.h"
#include "runtime/streams.h"

namespace tegula {
namespace {

/// The driver's own pool gives its memory back at every wait, and takes long to get it again.
cuda::Handle pool_of(int ordinal) {
  // From cuda.h.
  struct Properties {
    int pinned = 1, handle_types = 0, on_device = 1, ordinal;
    std::array<uint64_t, 9> rest{};
  };
  constexpr int release_threshold = 4;
  static auto& pools = *new std::map<int, cuda::Handle>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  cuda::Handle& pool = pools[ordinal];
  if (pool != nullptr) return pool;
  Properties properties{.ordinal = ordinal};
  uint64_t kept_bytes = 64 << 20;
  cuda::check(cuda::Driver::get().create_pool(&pool, &properties), "making a memory pool");
  cuda::check(cuda::Driver::get().set_pool_attribute(pool, release_threshold, &kept_bytes), "making a memory pool");
  return pool;
}

}  // namespace

Array scratch(const Shape& shape, DType dtype, Device device, const Stream& stream) {
  if (device.kind() != Device::Kind::cuda || detail::Allocator::current() != nullptr)
    return Array::empty(shape, dtype, device);
  detail::check_stream(stream, device);
  int64_t bytes = std::max<int64_t>(Array::empty(shape, dtype, Device::meta()).element_count() * size_of(dtype), 1);
  const cuda::Gpu& gpu = cuda::Gpu::get(device.ordinal());
  cuda::ManagingGpu scope(gpu);
  void* memory = nullptr;
  cuda::check(cuda::Driver::get().allocate_on_stream(&memory, bytes, pool_of(device.ordinal()), stream.handle()),
              "allocating scratch memory");
  Array array = Array::wrap(memory, dtype, shape, device);
  detail::ArrayAccess::storage(array).release_with([&gpu, memory, stream] {
    cuda::UsingGpu using_gpu(gpu);
    cuda::Driver::get().free_on_stream(memory, stream.handle());
  });
  return array;
}

}  // namespace tegula
