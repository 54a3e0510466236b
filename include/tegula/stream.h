// Ordering and overlapping work on a GPU. The other devices finish each call before it returns, so the same program
// runs on them too. Copies of a Stream, an Event or a Graph share the one object.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tegula/array.h"

namespace tegula {

namespace detail {
struct StreamAccess;
}

class Event;

/// A queue of work.
class Stream {
 public:
  /// CUDA's default stream. Each GPU has one: work goes to that of its arrays' GPU, and `synchronize`, `record` and
  /// `wait` act on those of all the GPUs in use.
  Stream() = default;
  /// A new stream. It waits for earlier work on the default stream, and the default stream waits for it.
  explicit Stream(Device device);
  /// A `cudaStream_t` or `CUstream`, which stays the caller's.
  static Stream wrap(void* handle);

  void* handle() const { return handle_.get(); }
  /// Known only for a stream that was made with `Stream(device)`.
  const std::optional<Device>& device() const { return device_; }
  void synchronize() const;
  /// An event that happens when the work queued so far is done.
  Event record() const;
  /// Holds back later work on this stream until `event` has happened.
  void wait(const Event& event) const;

 private:
  friend struct detail::StreamAccess;
  friend class Graph;
  std::shared_ptr<void> handle_;
  std::optional<Device> device_;
};

class Event {
 public:
  void synchronize() const;
  /// Waits for this event.
  double seconds_since(const Event& earlier) const;

 private:
  friend class Stream;
  /// A moment on one device.
  struct Mark {
    Device device;
    std::shared_ptr<void> handle;
    double host_seconds;
  };
  Event() = default;
  /// More than one only for the default stream, when several GPUs are in use.
  std::vector<Mark> marks_;
};

/// Queues a copy between row-major arrays of one shape and type, on any devices. Both must live until it is done.
/// It overlaps with the host and with kernels only if the host's side is `Array::pinned`.
void copy(const Array& from, const Array& to, const Stream& stream = {});

/// An array for passing results between kernels on one stream. Making and freeing it wait for nothing, and can be
/// captured in a graph. It may be dropped as soon as that work is queued.
Array scratch(const Shape& shape, DType dtype, Device device, const Stream& stream = {});

/// Work that is recorded once and then launched as a whole, at the cost of one launch.
class Graph {
 public:
  /// Records what `work` queues on the stream that it is given, and runs none of it. The arrays that it uses must
  /// outlive the graph; its kernels need not. With no GPU, `work` itself is kept, and each launch calls it.
  Graph(Device device, const std::function<void(const Stream&)>& work);
  void launch(const Stream& stream = {}) const;

 private:
  Device device_;
  /// The instance points to the code in the modules, so it is destroyed first.
  std::shared_ptr<void> modules_, instance_;
  std::function<void(const Stream&)> work_;
};

}  // namespace tegula
