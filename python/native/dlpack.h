// The parts of DLPack's ABI, version 1.3, that its C exchange API needs. nanobind has the rest.
#pragma once

#include <nanobind/ndarray.h>

namespace tegula::python {

using nanobind::dlpack::dltensor;

inline constexpr int32_t dlpack_cpu = 1, dlpack_cuda = 2, dlpack_pinned = 3;

/// Each function returns 0, or sets a Python error.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* earlier;
  void *allocate, *to_managed, *from_managed;
  /// The description is good until the tensor is next used from Python.
  int (*describe)(void* object, dltensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

}  // namespace tegula::python
