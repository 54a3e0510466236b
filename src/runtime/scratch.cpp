#include <map>
#include <mutex>

#include "cuda/gpu.h"
#include "runtime/storage.h"
#include "runtime/streams.h"

namespace tegula {
namespace {

/// A pool that keeps some memory. The driver's default pool releases it at every synchronisation, and is slow to get it
/// back.
cuda::Handle pool_of(int ordinal) {
  static auto& pools = *new std::map<int, cuda::Handle>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  cuda::Handle& pool = pools[ordinal];
  if (pool != nullptr) return pool;
  cuda::PoolProperties properties{.ordinal = ordinal};
  uint64_t kept_bytes = 64 << 20;
  cuda::check(cuda::Driver::get().create_pool(&pool, &properties), "making a memory pool");
  cuda::check(cuda::Driver::get().set_pool_attribute(pool, cuda::pool_release_threshold, &kept_bytes),
              "making a memory pool");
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
  int status = cuda::Driver::get().allocate_on_stream(&memory, bytes, pool_of(device.ordinal()), stream.handle());
  cuda::check_queued(status, "allocating scratch memory", gpu, stream.handle());
  Array array = Array::wrap(memory, dtype, shape, device);
  detail::ArrayAccess::storage(array).release_with([&gpu, memory, stream] {
    cuda::UsingGpu using_gpu(gpu);
    cuda::Driver::get().free_on_stream(memory, stream.handle());
  });
  return array;
}

}  // namespace tegula
