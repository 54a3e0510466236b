// How a tensor is described to the driver for TMA.
// Ahead-of-time libraries hold a copy of this file, so it keeps to C++17 and uses nothing of the standard library.
#pragma once

#include "cuda/driver_api.h"
#include "ir/signature.h"

namespace tegula::cuda {

inline constexpr int max_map_rank = 5;

/// The fastest axis comes first.
struct TensorMapSpec {
  static constexpr const char* too_low =
      "TMA cannot clip this tensor at an end that only the kernel knows, because the tensor is larger than its own "
      "address: pass it in parts, or set .generic_dots";

  // These are known once the kernel is compiled. The type is one of the driver's `map_type_`s.
  int type = 0, rank = 0, swizzle_bytes = 0;
  unsigned box[max_map_rank] = {};

  // These come with each call. Strides are in bytes, and start at the second axis.
  void* data = nullptr;
  uint64_t sizes[max_map_rank] = {}, strides[max_map_rank - 1] = {};

  int element_bytes() const { return type == map_type_u8 ? 1 : type == map_type_u32 || type == map_type_f32 ? 4 : 2; }

  /// From the values of a `tensor_map`'s operands: an address, the start, the sizes and the strides, in elements.
  /// Returns false if the map would start before address 0, which `too_low` explains.
  [[nodiscard]] bool set_tensor(const int64_t* operands) {
    int64_t address = operands[0] + operands[1] * element_bytes();
    if (operands[0] != 0 && operands[1] < 0 && address < ir::vector_bytes) return false;
    // The driver refuses an empty tensor, so one gets a size of 1 and, if need be, a made-up address. That is never
    // read, since the kernel then asks only for boxes that are out of bounds.
    address = address < ir::vector_bytes ? ir::vector_bytes : address & -ir::vector_bytes;
    data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
    for (int axis = 0; axis < rank; ++axis) {
      int64_t size = operands[2 + axis] < 1 ? 1 : operands[2 + axis];
      sizes[axis] = size < ir::narrow_limit ? size : ir::narrow_limit;
      if (axis > 0) strides[axis - 1] = operands[1 + rank + axis] * element_bytes();
    }
    return true;
  }

  /// Returns the driver's status.
  int encode(const DriverFunctions& driver, TensorMap& map) const {
    constexpr unsigned every_element[max_map_rank] = {1, 1, 1, 1, 1};
    int swizzle = swizzle_bytes == 128  ? map_swizzle_128
                  : swizzle_bytes == 64 ? map_swizzle_64
                  : swizzle_bytes == 32 ? map_swizzle_32
                                        : map_no_swizzle;
    int promotion = strides[0] % 256 == 0 ? map_promote_256 : map_promote_128;
    return driver.encode_tensor_map(&map, type, rank, data, sizes, strides, box, every_element, map_no_interleave,
                                    swizzle, promotion, map_fill_with_zeros);
  }
};

}  // namespace tegula::cuda
