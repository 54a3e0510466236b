#include "runtime/streams.h"

#include <chrono>
#include <cstring>

#include "cuda/gpu.h"
#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using cuda::check;
using cuda::Driver;
using cuda::Handle;

bool is_gpu(Device device) { return device.kind() == Device::Kind::cuda; }
const cuda::Gpu& gpu_of(Device device) { return cuda::Gpu::get(device.ordinal()); }

/// A default or a wrapped stream is taken to be on the best device.
Device device_of(const Stream& stream) { return stream.device().value_or(Device::best()); }

std::shared_ptr<void> owned(Handle handle, int (*destroy)(Handle), Device device) {
  return {handle, [destroy, device](Handle dead) {
            cuda::ManagingGpu scope(gpu_of(device));
            destroy(dead);
          }};
}

bool is_row_major(const Array& array) {
  Shape dense = dense_strides(array.shape());
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape()[axis] > 1 && array.strides()[axis] != dense[axis]) return array.element_count() == 0;
  }
  return true;
}

}  // namespace

void detail::check_stream(const Stream& stream, Device device) {
  if (is_gpu(device) && stream.device().value_or(device) != device) {
    fail("the arrays are on ", device, ", but the stream was made for ", device_of(stream));
  }
}

Stream::Stream(Device device) : device_(device) {
  if (!is_gpu(device)) return;
  cuda::ManagingGpu scope(gpu_of(device));
  Handle handle = nullptr;
  check(Driver::get().create_stream(&handle, 0), "making a stream");
  handle_ = owned(handle, Driver::get().destroy_stream, device);
}

Stream Stream::wrap(void* handle) {
  Stream stream;
  stream.handle_ = {std::shared_ptr<void>(), handle};
  return stream;
}

void Stream::synchronize() const {
  if (!is_gpu(device_of(*this))) return;
  cuda::UsingGpu scope(gpu_of(device_of(*this)));
  check(Driver::get().synchronize_stream(handle()), "work on the GPU");
}

Event Stream::record() const {
  Device device = device_of(*this);
  if (!is_gpu(device)) {
    return {nullptr, device,
            std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count()};
  }
  cuda::UsingGpu scope(gpu_of(device));
  Handle event = nullptr;
  check(Driver::get().create_event(&event, 0), "making an event");
  Event recorded(owned(event, Driver::get().destroy_event, device), device, 0);
  check(Driver::get().record_event(event, handle()), "recording an event");
  return recorded;
}

void Stream::wait(const Event& event) const {
  if (!is_gpu(device_of(*this)) || !event.handle_) return event.synchronize();
  cuda::UsingGpu scope(gpu_of(device_of(*this)));
  check(Driver::get().wait_for_event(handle(), event.handle_.get(), 0), "waiting for an event");
}

void Event::synchronize() const {
  if (!handle_) return;
  cuda::UsingGpu scope(gpu_of(device_));
  check(Driver::get().synchronize_event(handle_.get()), "work on the GPU");
}

double Event::seconds_since(const Event& earlier) const {
  if (earlier.device_ != device_) fail("events on ", earlier.device_, " and ", device_, " have no clock in common");
  if (!handle_) return host_seconds_ - earlier.host_seconds_;
  earlier.synchronize();
  synchronize();
  float milliseconds = 0;
  cuda::UsingGpu scope(gpu_of(device_));
  check(Driver::get().elapsed_time(&milliseconds, earlier.handle_.get(), handle_.get()), "reading an event's time");
  return milliseconds / 1e3;
}

void copy(const Array& from, const Array& to, const Stream& stream) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) fail("cannot copy ", from, " to ", to, ": they differ");
  if (!is_row_major(from) || !is_row_major(to))
    fail("copy takes row-major arrays; for other strides use to() or a kernel");
  size_t bytes = from.element_count() * size_of(from.dtype());
  if (bytes == 0 || to.device() == Device::meta()) return;
  if (from.device() == Device::meta()) fail("an array on the device meta has no values to read");
  Device gpu = is_gpu(to.device()) ? to.device() : from.device();
  const char* source = detail::ArrayAccess::data(from);
  if (is_gpu(gpu)) {
    if (stream.device() != from.device() || !is_gpu(from.device())) detail::check_stream(stream, gpu);
    cuda::UsingGpu scope(gpu_of(gpu));
    check(Driver::get().copy_async(to.data(), source, bytes, stream.handle()), "queueing a copy");
  } else {
    std::memmove(to.data(), source, bytes);
  }
}

Graph::Graph(Device device, const std::function<void(const Stream&)>& work) : device_(device) {
  if (!is_gpu(device)) {
    work_ = work;
    return;
  }
  constexpr int only_this_thread = 1, apart_from_the_default_stream = 1;
  const Driver& driver = Driver::get();
  cuda::UsingGpu scope(gpu_of(device));
  Handle stream = nullptr, graph = nullptr, instance = nullptr;
  check(driver.create_stream(&stream, apart_from_the_default_stream), "making a stream");
  std::shared_ptr<void> stream_owner = owned(stream, driver.destroy_stream, device);
  check(driver.begin_capture(stream, only_this_thread), "starting to capture a graph");
  try {
    work(Stream::wrap(stream));
  } catch (...) {
    if (driver.end_capture(stream, &graph) == 0) driver.destroy_graph(graph);
    throw;
  }
  check(driver.end_capture(stream, &graph), "capturing a graph");
  std::shared_ptr<void> graph_owner = owned(graph, driver.destroy_graph, device);
  check(driver.instantiate_graph(&instance, graph, 0), "preparing a graph");
  instance_ = owned(instance, driver.destroy_graph_instance, device);
}

void Graph::launch(const Stream& stream) const {
  if (!instance_) return work_(stream);
  detail::check_stream(stream, device_);
  cuda::UsingGpu scope(gpu_of(device_));
  check(Driver::get().launch_graph(instance_.get(), stream.handle()), "launching a graph");
}

}  // namespace tegula
