#pragma once

#include <array>
#include <cstdint>

#include "cuda/driver_api.h"

namespace tegula::cuda {

/// How the copy engine sees a tensor. The fastest axis comes first.
struct TensorMapSpec {
  void* data = nullptr;
  int element_bytes = 0, rank = 0, swizzle_bytes = 0;
  /// Strides are in bytes, and start at the second axis.
  std::array<uint64_t, 3> sizes{}, strides{};
  std::array<unsigned, 3> box{};
  bool operator==(const TensorMapSpec&) const = default;
};

/// Each thread remembers the maps that it made last.
TensorMap encode(const TensorMapSpec& spec);

}  // namespace tegula::cuda
