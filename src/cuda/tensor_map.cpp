#include "cuda/tensor_map.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cuda/driver.h"

namespace tegula::cuda {

TensorMapSpec spec_of(const ir::Function& threads, const ir::Op& tensor_map) {
  auto map = tensor_map.as<ir::TensorMap>();
  TensorMapSpec spec{.element_bytes = size_of(threads.dtype(map.memory)),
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
