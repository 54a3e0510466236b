// One call from Python: its tensors as arrays, with no copy; the stream to work on; and the memory for its results.
#pragma once

#include <nanobind/nanobind.h>

#include "pytorch.h"
#include "runtime/storage.h"
#include "tegula/stream.h"

namespace tegula::python {

class Exchange : detail::Allocator {
 public:
  /// With `sim`, it takes only arrays on the CPU, as the simulator's. With `meta`, it also takes tensors with no
  /// memory.
  explicit Exchange(std::optional<Device> host = {}) : host_(host) {}

  Array take(nb::handle object);
  std::optional<Array> take_optional(nb::handle object) {
    return object.is_none() ? std::nullopt : std::optional(take(object));
  }
  bool is_read_only(const Array& array) const;

  /// Runs `work` on PyTorch's current stream. For other arrays it takes the default stream, and waits.
  template <class Work>
  void run(Work work) {
    {
      nb::gil_scoped_release unlocked;
      work(stream_);
    }
    finish();
  }

  /// The same, for work that makes an array. Returns that as the first tensor's kind.
  template <class Work>
  nb::object result_of(Work work) {
    std::optional<Array> result;
    run([&](const Stream& stream) { result.emplace(work(stream)); });
    return give(*result);
  }

 private:
  Array allocate(const Shape& shape, DType dtype, Device device) override;
  Array placed(const Array& array) const;
  Array take_from_torch(nb::handle tensor);
  void finish() const;
  nb::object give(const Array& array) const;

  std::optional<Device> host_;
  nb::handle first_, first_from_torch_;
  Stream stream_;
  std::optional<Device> foreign_gpu_;
  std::vector<nb::ndarray<nb::ro>> borrowed_;
  std::vector<const detail::Storage*> read_only_;
  std::vector<std::pair<const detail::Storage*, nb::object>> allocated_;
};

}  // namespace tegula::python
