// How a tensor is described to the driver for TMA.
// Ahead-of-time libraries hold a copy of this file, so it keeps to C++17 and uses nothing of the standard library.
#pragma once

#include "cuda/driver_api.h"
#include "ir/signature.h"

namespace tegula::cuda {

inline constexpr int max_map_rank = 5;

/// Where the map of argument `own` starts. TMA can touch that address even for elements that are out of bounds, so it
/// must be real memory. An empty tensor has none, and borrows another argument's.
template <class Argument>
int64_t map_address(const Argument* arguments, int count, int own) {
  for (int i = 0; i < count; ++i) {
    const Argument& argument = arguments[(own + i) % count];
    if (argument.begin != argument.end) return reinterpret_cast<int64_t>(argument.data) & -ir::vector_bytes;
  }
  // The driver refuses a null address.
  return ir::vector_bytes;
}

/// The fastest axis comes first.
struct TensorMapSpec {
  // These are known once the kernel is compiled. The type is one of the driver's `map_type_`s.
  int type = 0, rank = 0, swizzle_bytes = 0;
  unsigned box[max_map_rank] = {};

  // These come with each call. Strides are in bytes, and start at the second axis.
  void* data = nullptr;
  uint64_t sizes[max_map_rank] = {}, strides[max_map_rank - 1] = {};

  int element_bytes() const { return type == map_type_u8 ? 1 : type == map_type_u32 || type == map_type_f32 ? 4 : 2; }

  /// Takes a `map_address`, and the values of a `tensor_map`'s sizes and then of its strides, in elements.
  void set_tensor(int64_t address, const int64_t* numbers) {
    data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
    for (int axis = 0; axis < rank; ++axis) {
      // The driver refuses a size of 0. The kernel then asks only for boxes that are out of bounds.
      int64_t size = numbers[axis] < 1 ? 1 : numbers[axis];
      sizes[axis] = size < ir::narrow_limit ? size : ir::narrow_limit;
      if (axis > 0) strides[axis - 1] = numbers[rank + axis - 1] * element_bytes();
    }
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
