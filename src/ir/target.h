// What differs between chips, as data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tegula/error.h"

namespace tegula::ir {

/// Tegula needs `cp.async`, and tensor cores for bf16, which came with sm_80.
inline constexpr int least_capability = 80;

/// A card's peak rates per second, from its data sheet.
struct Card {
  const char* name;
  int multiprocessors;
  double cycles, bytes;
  /// Operations on dense 16-bit floats in the tensor cores, and on f32 outside them.
  double tensor_operations, float_operations;
  /// On f64 in the tensor cores.
  double wide_operations;
};

/// The passes' tuning constants. They affect speed, never results. They were tuned on an H200, and other chips use the
/// same values.
struct Thresholds {
  /// Another candidate replaces the usual layouts only if the cost model gives it at most this share of their time. The
  /// model is rough, and the usual layouts are known to be good where memory is the limit.
  double worthwhile_share = 0.97, worthwhile_share_of_smaller_blocks = 0.9;
  /// A candidate with more warps than the usual ones counts as so many times as slow. The model does not see that a few
  /// large blocks all wait at their barriers together.
  double larger_block_factor = 1.08;
  /// How many iterations the cost model assumes for a loop whose length is not known.
  double usual_iterations = 32;
  /// The same for a loop whose length is loaded. Those are mostly short, and there are many of them.
  int ragged_iterations = 4;
  /// A reduced tile of more elements than this is usually spread over a cluster, which may be of one block.
  int64_t long_row_elements = 4096;
  /// A kernel that holds a tile of more registers than this across a reduction gets a register cap.
  int long_row_registers = 32;
  /// The same if it loads more after its last reduction, as a norm does its weight. With no cap those loads would be
  /// hoisted, and take as many registers again.
  int long_row_registers_before_loads = 16;
  /// The preferred shape of each block of such a cluster. Several blocks then fit on a multiprocessor, so that some
  /// load while the others wait at their barriers.
  int long_row_elements_per_thread = 72, long_row_warps = 4;
  /// The register cap is the live tiles' registers plus `working_registers`, for addresses and the current vector, but
  /// at least `least_register_cap`.
  int working_registers = 15, least_register_cap = 80;
  /// So many more, if it is near the least cap and loads about twice what it holds after its last reduction.
  int late_load_registers = 24;
  /// With fewer blocks than this on a multiprocessor, memory idles while they compute. It then pays to compute a fast
  /// `exp` twice in place of holding its result, and to cap the registers more tightly.
  int overlapping_blocks = 3, tight_register_cap = 64;
  /// The most bytes of loads that a thread issues ahead of their use.
  int hoisted_bytes = 256;
  /// A thread that loads more bytes than this at once gets more registers: see free_registers.h.
  int bytes_in_32_registers = 80;
  /// In a kernel with a dot, a larger tile is not coalesced through shared memory: the pipeline's stages need the room.
  int64_t coalesced_bytes_beside_a_dot = 32768;
  int most_tma_stages = 8, most_cp_async_stages = 4;
  /// With no producer warps, it takes a second block to keep the tensor cores busy. If this many stages fit, each of
  /// two blocks gets half of them.
  int stages_for_two_blocks = 6;
  /// Small blocks with no producer warps wait often, so they give up stages until a multiprocessor has this many warps.
  int resident_warps_for_mma = 16;
  /// What a thread needs beside a dot's tiles, for addresses, counters and rows' statistics.
  int spare_registers = 28;
  /// A tile of at most this many bytes rides in another tile's ring, and one warp is enough to copy it.
  int64_t small_tile_bytes = 2048;
  /// A gather's indices are looked up by each user if it has at least this many elements for each of them.
  int64_t elements_per_lookup = 8;
  /// How many indices share a block, if each needs only one warp.
  int packed_indices = 4;
  /// Blocks that combine their atomics are persistent, with this many warps on each multiprocessor.
  int combining_warps = 32;
  /// A loop that has no dot is unrolled until each thread has about this many bytes of loads in flight, but at most
  /// `most_batched_iterations` times, and until the whole block has `batched_block_bytes`.
  int64_t batched_bytes = 384, batched_block_bytes = 49152, most_batched_iterations = 48;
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
  /// The most warps and blocks that can be resident on a multiprocessor.
  int resident_warps = 64, resident_blocks = 32;
  /// The most blocks in a cluster.
  int cluster_blocks = 1;
  /// Whether it has the Tensor Memory Accelerator, and the warpgroup matrix instruction.
  bool tma = false, wgmma = false;
  bool fp8 = false;
  /// Whether a kernel can start before the one before it has ended.
  bool dependent_launch = false;
  /// Whether it adds and multiplies pairs of bf16.
  bool packed_bf16 = false;
  /// Whether it adds whole vectors of f32, f16 and bf16 to global memory atomically.
  bool vector_atomics = false;
  /// What a report estimates times for: a card with this chip, or else the nearest.
  Card card = {};
  Thresholds thresholds = {};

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

/// Thrown for a kernel that needs more than its target's `shared_bytes`. Smaller tiles, or another chip, may fit.
class OutOfSharedMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace tegula::ir
