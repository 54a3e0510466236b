// The parts of DLPack's ABI, version 1.3, that its C exchange API needs. nanobind has the rest.
#pragma once

#include <nanobind/ndarray.h>
#include "support/numbers.h"

namespace tegula::python {

using nanobind::dlpack::dltensor;

inline constexpr int32_t dlpack_cpu = 1, dlpack_cuda = 2, dlpack_pinned = 3, dlpack_managed = 13;

/// Each function returns 0, or sets a Python error.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* earlier;
  void *allocate, *to_managed, *from_managed;
  /// The description is good until the tensor is next used from Python.
  int (*describe)(void* object, dltensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

inline nanobind::dlpack::dtype encoded(DType dtype) {
  constexpr uint8_t signed_code = 0, unsigned_code = 1, float_code = 2, bfloat_code = 4, bool_code = 6, e4m3_code = 10,
                    e5m2_code = 12;
  uint8_t code = is_signed(dtype)     ? signed_code
                 : is_unsigned(dtype) ? unsigned_code
                 : dtype == boolean   ? bool_code
                 : dtype == bf16      ? bfloat_code
                 : dtype == e4m3      ? e4m3_code
                 : dtype == e5m2      ? e5m2_code
                                      : float_code;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace tegula::python
