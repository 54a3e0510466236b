// One call from Python: its tensors as arrays; the stream to work on; and the memory for its results.
#pragma once

#include <nanobind/nanobind.h>

#include "pytorch.h"
#include "runtime/storage.h"
#include "tegula/stream.h"

namespace tegula::python {

/// While one lives, new arrays own their memory, so they can outlive the call that makes them.
class OwnMemory : detail::Allocator {
 public:
  Array allocate(const Shape& shape, DType dtype, Device device) override;
};

class Exchange : detail::Allocator {
 public:
  /// Whether the caller has made sure that nothing in PyTorch still needs to see the call.
  enum class Thread : uint8_t { cleared, unchecked };

  /// With `sim`, it takes only arrays on the CPU, as the simulator's. With `meta`, it also takes tensors with no
  /// memory.
  explicit Exchange(Thread thread, std::optional<Device> host = {}) : thread_(thread), host_(host) {}

  /// Where a kernel could not use the memory as it lies, as at an odd address, this takes a copy.
  Array take(nb::handle object);
  std::optional<Array> take_optional(nb::handle object) {
    return object.is_none() ? std::nullopt : std::optional(take(object));
  }
  bool is_read_only(const Array& array) const;
  /// Call it for each argument that the work wrote. If `take` copied that, it copies the new values back.
  void return_written(nb::handle object) const;

  /// Runs `work` on PyTorch's current stream. For other arrays it takes the default stream, and waits.
  template <class Work>
  void run(Work work) {
    start();
    {
      nb::gil_scoped_release unlocked;
      work(stream_);
    }
    finish();
  }

  /// The same, for work that makes an array, or a vector of them. Returns that, or a tuple, as the first tensor's kind.
  template <class Work>
  nb::object result_of(Work work) {
    std::optional<decltype(work(stream_))> result;
    run([&](const Stream& stream) { result.emplace(work(stream)); });
    return give(*result);
  }

 private:
  Array allocate(const Shape& shape, DType dtype, Device device) override;
  Array placed(Array array) const;
  Array take_from_torch(nb::handle tensor);
  Array take_from_other(nb::handle object);
  Array adopt(nb::handle tensor, const dltensor& view);
  Array adopt_new(nb::handle tensor);
  nb::handle copy_of(nb::handle object, const char* module);
  void start() const;
  void finish() const;
  nb::object give(const Array& array) const;
  nb::object give(const std::vector<Array>& arrays) const;

  Thread thread_;
  std::optional<Device> host_;
  nb::handle first_, first_from_torch_;
  Stream stream_;
  std::optional<Device> foreign_gpu_;
  std::vector<nb::handle> on_foreign_gpu_;
  /// Each original, with its copy.
  std::vector<std::pair<nb::handle, nb::object>> copies_;
  std::vector<nb::ndarray<nb::ro>> borrowed_;
  std::vector<const detail::Storage*> read_only_;
  std::vector<std::pair<const detail::Storage*, nb::object>> allocated_;
};

}  // namespace tegula::python
