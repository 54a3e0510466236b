#include "runtime/streams.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "cuda/module.h"
#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using cuda::check;
using cuda::Driver;
using cuda::Handle;
using cuda::owned;

bool is_gpu(Device device) { return device.kind() == Device::Kind::cuda; }
const cuda::Gpu& gpu_of(Device device) { return cuda::Gpu::get(device.ordinal()); }

/// The GPUs whose work the stream orders. There are none if it is the host's.
std::vector<const cuda::Gpu*> gpus_of(const Stream& stream) {
  Device device = stream.device() ? *stream.device() : Device::best();
  if (!is_gpu(device)) return {};
  if (stream.device()) return {&gpu_of(device)};
  if (!cuda::is_default_stream(stream.handle())) return {&cuda::Gpu::of_stream(stream.handle())};
  std::vector<const cuda::Gpu*> gpus = cuda::Gpu::in_use();
  if (gpus.empty()) gpus.push_back(&gpu_of(device));
  return gpus;
}

void queue_copy(const Array& from, const Array& to, size_t bytes, const Stream& stream, Device device) {
  detail::check_stream(stream, device);
  const cuda::Gpu& gpu = gpu_of(device);
  cuda::UsingGpu scope(gpu);
  int status = Driver::get().copy_async(to.data(), detail::ArrayAccess::data(from), bytes, stream.handle());
  cuda::check_queued(status, "queueing a copy", gpu, stream.handle());
}

/// Either GPU's stream will do.
void copy_between_gpus(const Array& from, const Array& to, size_t bytes, const Stream& stream) {
  if (stream.device() || !cuda::is_default_stream(stream.handle())) {
    bool is_sources = gpus_of(stream) == std::vector{&gpu_of(from.device())};
    return queue_copy(from, to, bytes, stream, is_sources ? from.device() : to.device());
  }
  // The copy must keep its place on the default streams of both, which do not wait for each other by themselves.
  Stream source = detail::StreamAccess::on_device(stream, from.device());
  Stream destination = detail::StreamAccess::on_device(stream, to.device());
  destination.wait(source.record());
  queue_copy(from, to, bytes, destination, to.device());
  source.wait(destination.record());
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
  if (is_gpu(device) && stream.device() && stream.device() != device) {
    fail("the arrays are on ", device, ", but the stream was made for ", *stream.device());
  }
}

Stream::Stream(Device device) : device_(device) {
  if (!is_gpu(device)) return;
  cuda::ManagingGpu scope(gpu_of(device));
  Handle handle = nullptr;
  check(Driver::get().create_stream(&handle, 0), "making a stream");
  handle_ = owned(handle, Driver::get().destroy_stream, gpu_of(device));
}

Stream Stream::wrap(void* handle) {
  Stream stream;
  stream.handle_ = {std::shared_ptr<void>(), handle};
  return stream;
}

void Stream::synchronize() const {
  for (const cuda::Gpu* gpu : gpus_of(*this)) {
    cuda::UsingGpu scope(*gpu);
    check(Driver::get().synchronize_stream(handle()), "work on the GPU");
  }
}

Event Stream::record() const {
  Event recorded;
  for (const cuda::Gpu* gpu : gpus_of(*this)) {
    cuda::UsingGpu scope(*gpu);
    Handle event = nullptr;
    check(Driver::get().create_event(&event, 0), "making an event");
    recorded.marks_.push_back({Device::cuda(gpu->ordinal), owned(event, Driver::get().destroy_event, *gpu), 0});
    cuda::check_queued(Driver::get().record_event(event, handle()), "recording an event", *gpu, handle());
  }
  if (recorded.marks_.empty()) {
    std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    recorded.marks_.push_back({device_.value_or(Device::cpu()), nullptr, now.count()});
  }
  return recorded;
}

void Stream::wait(const Event& event) const {
  std::vector<const cuda::Gpu*> gpus = gpus_of(*this);
  if (gpus.empty()) return event.synchronize();
  for (const cuda::Gpu* gpu : gpus) {
    cuda::UsingGpu scope(*gpu);
    for (const Event::Mark& mark : event.marks_) {
      if (mark.handle) check(Driver::get().wait_for_event(handle(), mark.handle.get(), 0), "waiting for an event");
    }
  }
}

void Event::synchronize() const {
  for (const Mark& mark : marks_) {
    if (!mark.handle) continue;
    cuda::UsingGpu scope(gpu_of(mark.device));
    check(Driver::get().synchronize_event(mark.handle.get()), "work on the GPU");
  }
}

double Event::seconds_since(const Event& earlier) const {
  earlier.synchronize();
  synchronize();
  auto seconds_between = [](const Mark& start, const Mark& stop) {
    if (!stop.handle) return stop.host_seconds - start.host_seconds;
    float milliseconds = 0;
    cuda::UsingGpu scope(gpu_of(stop.device));
    check(Driver::get().elapsed_time(&milliseconds, start.handle.get(), stop.handle.get()), "reading an event's time");
    return milliseconds / 1e3;
  };
  // Each device has its own clock. If the two events have several in common, the busiest one counts.
  std::vector<double> times;
  for (const Mark& start : earlier.marks_) {
    for (const Mark& stop : marks_) {
      if (start.device == stop.device) times.push_back(seconds_between(start, stop));
    }
  }
  if (times.empty())
    fail("events on ", earlier.marks_.at(0).device, " and ", marks_.at(0).device, " have no clock in common");
  return *std::max_element(times.begin(), times.end());
}

void copy(const Array& from, const Array& to, const Stream& stream) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) fail("cannot copy ", from, " to ", to, ": they differ");
  if (!is_row_major(from) || !is_row_major(to))
    fail("copy takes row-major arrays; for other strides use to() or a kernel");
  size_t bytes = from.element_count() * size_of(from.dtype());
  if (bytes == 0 || to.device() == Device::meta()) return;
  if (from.device() == Device::meta()) fail("an array on the device meta has no values to read");
  if (is_gpu(from.device()) && is_gpu(to.device()) && from.device() != to.device()) {
    copy_between_gpus(from, to, bytes, stream);
  } else if (is_gpu(from.device()) || is_gpu(to.device())) {
    queue_copy(from, to, bytes, stream, is_gpu(to.device()) ? to.device() : from.device());
  } else {
    std::memmove(to.data(), detail::ArrayAccess::data(from), bytes);
  }
}

Graph::Graph(Device device, const std::function<void(const Stream&)>& work) : device_(device) {
  if (!is_gpu(device)) {
    work_ = work;
    return;
  }
  const Driver& driver = Driver::get();
  const cuda::Gpu& gpu = gpu_of(device);
  Handle handle = nullptr, graph = nullptr, instance = nullptr;
  cuda::UsingGpu scope(gpu);
  check(driver.create_stream(&handle, cuda::stream_non_blocking), "making a stream");
  Stream stream;
  stream.handle_ = owned(handle, driver.destroy_stream, gpu);
  stream.device_ = device;
  cuda::LaunchedModules launched;
  check(driver.begin_capture(handle, cuda::capture_thread_local), "starting to capture a graph");
  try {
    work(stream);
  } catch (...) {
    if (driver.end_capture(handle, &graph) == 0) driver.destroy_graph(graph);
    throw;
  }
  check(driver.end_capture(handle, &graph), "capturing a graph");
  std::shared_ptr<void> graph_owner = owned(graph, driver.destroy_graph, gpu);
  check(driver.instantiate_graph(&instance, graph, 0), "preparing a graph");
  instance_ = owned(instance, driver.destroy_graph_instance, gpu);
  modules_ = std::make_shared<cuda::LaunchedModules::Shares>(launched.so_far());
}

void Graph::launch(const Stream& stream) const {
  if (!instance_) return work_(stream);
  detail::check_stream(stream, device_);
  const cuda::Gpu& gpu = gpu_of(device_);
  cuda::UsingGpu scope(gpu);
  int status = Driver::get().launch_graph(instance_.get(), stream.handle());
  cuda::check_queued(status, "launching a graph", gpu, stream.handle());
}

}  // namespace tegula
