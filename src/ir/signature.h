// What a compiled kernel may assume about its arguments. Calls with equal signatures share one program.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "ir/fields.h"

namespace tegula::ir {

inline constexpr int max_rank = 8;
/// The widest access of a thread, and so the largest alignment worth knowing.
inline constexpr int vector_bytes = 16;
inline constexpr int least_cp_async_bytes = 4;
/// Sizes and offsets below this leave room for a tile's overhang in 32 bits.
inline constexpr int64_t narrow_limit = int64_t{1} << 30;
inline constexpr int64_t wide_limit = int64_t{1} << 56;
/// The most blocks that one CUDA launch takes along x.
inline constexpr int64_t max_launch_blocks = INT32_MAX;
inline constexpr int max_cluster_blocks = 8;
/// A grid of at most this many indices gets a block for each, even if they could share blocks, so that it still spreads
/// over all the multiprocessors.
inline constexpr int64_t few_indices = 2048;
inline constexpr int warpgroup_threads = 128;

TEGULA_NAMED_ENUM(StrideKind, any, zero, unit,
                  /// The next axis's size times its stride: a constant once those are.
                  packed)

struct AxisTraits {
  StrideKind stride = StrideKind::any;
  /// Powers of two, in elements.
  uint8_t stride_divisor = 1, size_divisor = 1;
  bool operator==(const AxisTraits&) const = default;
};

struct ArgumentTraits {
  enum class Kind : uint8_t { constant, scalar, tensor };
  Kind kind = Kind::constant;
  DType dtype = boolean;
  uint8_t rank = 0;
  /// Of the first element, in bytes.
  uint8_t alignment = 0;
  /// The first argument that is this very view. The kernel sees the two as one.
  uint16_t same_as = 0;
  /// Whether a stride is negative, and whether it is too large for TMA's 32-bit coordinates.
  bool descends = false, is_huge = false;
  std::array<AxisTraits, max_rank> axes{};
  bool operator==(const ArgumentTraits&) const = default;
};

/// A size that the kernel read with `constant_size`. The program is right for that size alone.
struct SizeGuard {
  int argument = -1, axis = -1;
  int64_t size = -1;
  TEGULA_FIELDS(argument, axis, size)
};

/// Whether two sizes that a `dot` contracts were equal.
struct EqualityGuard {
  int argument = -1, axis = -1, other_argument = -1, other_axis = -1;
  bool are_equal = false;
  TEGULA_FIELDS(argument, axis, other_argument, other_axis, are_equal)
};

/// The size of the buffer in which a block can combine its atomic updates of an argument, or 0 if that is too large.
/// The program is right for any size, but is made anew for another capacity, since it would be slow.
struct CapacityGuard {
  int argument = -1;
  int64_t capacity = -1;
  TEGULA_FIELDS(argument, capacity)

  static int64_t capacity_for(int64_t elements, int element_bytes) {
    constexpr int64_t least_elements = 1024, most_bytes = 32768;
    if (elements > most_bytes / element_bytes) return 0;
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(elements, least_elements)));
  }
};

struct Signature {
  std::vector<ArgumentTraits> arguments;
  /// Whether offsets or block numbers may need more than 32 bits.
  bool wide = false;
  bool operator==(const Signature&) const = default;
};

}  // namespace tegula::ir
