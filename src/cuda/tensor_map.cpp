#include "cuda/tensor_map.h"

#include <bit>

#include "cuda/driver.h"

namespace tegula::cuda {
namespace {

// From cuda.h. Elements move as unsigned integers.
constexpr int type_u8 = 0, type_u16 = 1, type_u32 = 2, no_interleave = 0, promote_to_128_bytes = 2,
              promote_to_256_bytes = 3, fill_with_zeros = 0;

}  // namespace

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
  int type = spec.element_bytes == 1 ? type_u8 : spec.element_bytes == 2 ? type_u16 : type_u32;
  int swizzle = std::countr_zero(static_cast<unsigned>(spec.swizzle_bytes / 16));
  check(Driver::get().encode_tensor_map(&map, type, spec.rank, spec.data, spec.sizes.data(), spec.strides.data(),
                                        spec.box.data(), every_element.data(), no_interleave, swizzle,
                                        spec.strides[0] % 256 == 0 ? promote_to_256_bytes : promote_to_128_bytes,
                                        fill_with_zeros),
        "describing a tensor to the copy engine");
  entry = {spec, map};
  return map;
}

}  // namespace tegula::cuda
