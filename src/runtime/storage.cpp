#include "runtime/storage.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "cuda/gpu.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

constexpr int64_t allocation_alignment = 256;
thread_local Allocator* current_allocator = nullptr;

/// Arrays with no memory still get addresses of their own, since the checks for overlap go by address.
char* unused_addresses(int64_t bytes) {
  static std::atomic<uint64_t> next = 0;
  constexpr uint64_t room = uint64_t{1} << 61;
  return std::bit_cast<char*>(room + next.fetch_add(bytes) % room);
}

}  // namespace

Allocator::Allocator() : outer_(std::exchange(current_allocator, this)) {}
Allocator::~Allocator() { current_allocator = outer_; }
Allocator* Allocator::current() { return current_allocator; }

Storage::Storage(int64_t bytes, Device device, Device pinned_for)
    : bytes_(bytes), device_(device), pinned_for_(pinned_for) {
  int64_t whole = round_up(std::max<int64_t>(bytes, 1), allocation_alignment);
  if (device.kind() == Device::Kind::meta) {
    begin_ = unused_addresses(whole);
  } else if (pinned_for.kind() == Device::Kind::cuda) {
    cuda::ManagingGpu scope(cuda::Gpu::get(pinned_for.ordinal()));
    void* memory = nullptr;
    cuda::check(cuda::Driver::get().allocate_pinned(&memory, whole, cuda::pinned_for_every_context),
                cat("pinning ", bytes, " bytes").c_str());
    begin_ = static_cast<char*>(memory);
  } else if (device.kind() == Device::Kind::cuda) {
    cuda::ManagingGpu scope(cuda::Gpu::get(device.ordinal()));
    void* memory = nullptr;
    if (bytes > 0)
      cuda::check(cuda::Driver::get().allocate(&memory, bytes),
                  cat("allocating ", bytes, " bytes on ", device).c_str());
    begin_ = static_cast<char*>(memory);
  } else {
    if (device == Device::sim()) initialised_.reset(static_cast<uint8_t*>(std::calloc(whole, 1)));
    begin_ = static_cast<char*>(std::aligned_alloc(allocation_alignment, whole));
    if (begin_ == nullptr) fail("allocating ", bytes, " bytes on ", device, " failed: out of memory");
  }
}

Storage::~Storage() {
  if (release_) release_();
  if (!owns_ || begin_ == nullptr || device_.kind() == Device::Kind::meta) return;
  if (device_.kind() == Device::Kind::cuda) {
    cuda::ManagingGpu scope(cuda::Gpu::get(device_.ordinal()));
    cuda::Driver::get().free(begin_);
  } else if (pinned_for_.kind() == Device::Kind::cuda) {
    cuda::ManagingGpu scope(cuda::Gpu::get(pinned_for_.ordinal()));
    cuda::Driver::get().free_pinned(begin_);
  } else {
    std::free(begin_);
  }
}

void Storage::copy(void* destination, const void* source, int64_t bytes) const {
  if (bytes == 0) return;
  if (device_.kind() != Device::Kind::cuda) {
    std::memcpy(destination, source, bytes);
    return;
  }
  const cuda::Driver& driver = cuda::Driver::get();
  cuda::UsingGpu scope(cuda::Gpu::get(device_.ordinal()));
  cuda::check(driver.copy_async(destination, source, bytes, nullptr), "copying between the host and the GPU");
  cuda::check(driver.synchronize_stream(nullptr), "work on the GPU");
}

void Storage::upload(const void* source, int64_t bytes) {
  if (device_.kind() != Device::Kind::meta) copy(begin_, source, bytes);
  assume_initialised();
}

void Storage::download(void* destination, const char* address, int64_t bytes) const {
  if (device_.kind() == Device::Kind::meta) fail("an array on the device meta has no values to read");
  copy(destination, address, bytes);
}

std::pair<int64_t, int64_t> offset_range(const Shape& shape, const Shape& strides) {
  int64_t begin = 0, end = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {0, 0};
    (strides[axis] < 0 ? begin : end) += (shape[axis] - 1) * strides[axis];
  }
  return {begin, end};
}

}  // namespace tegula::detail
