#include "cuda/tensor_map.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cuda/driver.h"

namespace tegula::cuda {
namespace {

/// A copy needs only the size of an element. A bulk reduce must also know how to add.
int map_type_of(DType dtype) {
  if (dtype == f32) return map_type_f32;
  if (dtype == f16) return map_type_f16;
  if (dtype == bf16) return map_type_bf16;
  return size_of(dtype) == 1 ? map_type_u8 : size_of(dtype) == 2 ? map_type_u16 : map_type_u32;
}

}  // namespace

TensorMapSpec spec_of(const ir::Function& threads, const ir::Op& tensor_map) {
  auto map = tensor_map.as<ir::TensorMap>();
  TensorMapSpec spec{.type = map_type_of(threads.dtype(map.memory)),
                     .rank = static_cast<int>(map.box.size()),
                     .swizzle_bytes = static_cast<int>(map.row_bytes)};
  std::copy(map.box.begin(), map.box.end(), spec.box);
  return spec;
}

TensorMap encode(const TensorMapSpec& spec) {
  static_assert(std::has_unique_object_representations_v<TensorMapSpec>, "specs are compared as bytes");
  struct Entry {
    TensorMapSpec spec;
    TensorMap map;
  };
  thread_local std::array<Entry, 64> recent{};
  Entry& entry = recent[((reinterpret_cast<uint64_t>(spec.data) + spec.box[1]) * 0x9e3779b97f4a7c15) >> 58];
  if (std::memcmp(&entry.spec, &spec, sizeof spec) == 0) return entry.map;
  TensorMap map{};
  check(spec.encode(Driver::get(), map), "describing a tensor for TMA");
  entry = {spec, map};
  return map;
}

}  // namespace tegula::cuda
