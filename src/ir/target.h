// What differs between chips, as data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tegula/error.h"

namespace tegula::ir {

/// Tegula needs `cp.async`, and tensor cores for bf16, which came with sm_80.
inline constexpr int least_capability = 80;

/// A card's peak rates in a second, from its data sheet.
struct Card {
  const char* name;
  int multiprocessors;
  double cycles, bytes;
  /// Operations on dense 16-bit floats in the tensor cores, and on f32 outside them.
  double tensor_operations, float_operations;
};

struct Target {
  /// NVRTC's name for it, such as "sm_90a".
  std::string name;
  /// 90 for sm_90a.
  int capability = 0;
  /// The most that one block can have.
  int64_t shared_bytes = 0;
  /// An H100's, unless a GPU says otherwise.
  int multiprocessors = 132;
  int block_registers = 65536, thread_registers = 255;
  /// The most that are on a multiprocessor at once.
  int resident_warps = 64, resident_blocks = 32;
  /// The most blocks in a cluster.
  int cluster_blocks = 1;
  /// Whether it has warpgroup products and the tensor copy engine.
  bool warpgroups = false;
  bool fp8 = false;
  /// Whether it adds and multiplies pairs of bf16.
  bool packed_bf16 = false;
  /// Whether it adds whole vectors of f32, f16 and bf16 to global memory atomically.
  bool vector_atomics = false;
  /// What a report estimates times for: a card with this chip, or else the nearest.
  Card card = {};

  /// The first chip with the same major version, whose machine code this one also runs: 80 for sm_86.
  int family() const { return capability / 10 * 10; }
  /// Machine code runs on the later chips of its family, unless it is for one chip alone, as that for sm_90a is.
  int last_capability_served() const;
  /// The least `shared_bytes` of all those chips.
  int64_t least_shared_bytes_served() const;

  static Target named(std::string_view name);
  static Target of_capability(int capability);
  /// The chip that the simulator stands in for.
  static Target hopper() { return of_capability(90); }
};

/// The refusal of a kernel that needs more than its target's `shared_bytes`. Smaller tiles, or another chip, may do.
class OutOfSharedMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace tegula::ir
