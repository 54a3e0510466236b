#include "cuda/tensor_map.h"

#include <bit>

#include "cuda/driver.h"

namespace tegula::cuda {

TensorMap encode(const TensorMapSpec& spec) {
  struct Entry {
    TensorMapSpec spec;
    TensorMap map;
  };
  thread_local std::array<Entry, 64> recent{};
  Entry& entry = recent[((reinterpret_cast<uint64_t>(spec.data) + spec.box[1]) * 0x9e3779b97f4a7c15) >> 58];
  if (entry.spec == spec) return entry.map;
  static constexpr std::array<unsigned, 3> every_element{1, 1, 1};
  TensorMap map{};
  int type = spec.element_bytes == 1 ? map_type_u8 : spec.element_bytes == 2 ? map_type_u16 : map_type_u32;
  int swizzle = std::countr_zero(static_cast<unsigned>(spec.swizzle_bytes / 16));
  check(Driver::get().encode_tensor_map(&map, type, spec.rank, spec.data, spec.sizes.data(), spec.strides.data(),
                                        spec.box.data(), every_element.data(), map_no_interleave, swizzle,
                                        spec.strides[0] % 256 == 0 ? map_promote_256 : map_promote_128,
                                        map_fill_with_zeros),
        "describing a tensor to the copy engine");
  entry = {spec, map};
  return map;
}

}  // namespace tegula::cuda
