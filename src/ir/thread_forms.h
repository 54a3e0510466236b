// The forms of the operations that stand for one instruction of a thread or a warp. See forms.h.
#pragma once

#include "ir/tile_forms.h"

namespace tegula::ir {

/// An integer that has no operands: where this thread is, or a new counter, which starts at 0.
struct Index {
  TEGULA_NO_FIELDS
};

/// `value` as another lane holds it: the lane `lane`, or this one's number XOR `lane`.
struct Shuffle {
  Value value, lane;
  bool is_xor = false;
  TEGULA_FIELDS(value, lane, is_xor)
};

/// A bit for each lane.
struct Ballot {
  Value condition;
  TEGULA_FIELDS(condition)
};

/// True in one lane of the warp.
struct Elect {
  TEGULA_NO_FIELDS
};

// Synchronisation.

/// A block has 16 named barriers. These are all that the compiler uses; ping-pong takes one for each warpgroup.
inline constexpr int block_barrier = 0, consumers_barrier = 1, first_ping_pong_barrier = 2;

/// Before lowering, it synchronises the warps of its region. Lowering gives it a name and a thread count if those warps
/// are not the whole block.
struct Barrier {
  int name = block_barrier, threads = 0;
  TEGULA_FIELDS(name, threads)
};

/// A named barrier between two warpgroups: one arrives and goes on, and the other waits for that.
struct PingPongBarrier {
  Value name;
  TEGULA_FIELDS(name)
};

/// An mbarrier is element `index` of a shared buffer of u64.
struct MbarrierInit {
  Value buffer, index, predicate;
  /// The arrivals that complete a phase.
  int arrivals = 0;
  TEGULA_FIELDS(buffer, index, predicate, arrivals)
};

struct MbarrierArrive {
  Value buffer, index, predicate;
  /// The rank of the block that owns the mbarrier, if that may be another block of the cluster.
  OptionalValue rank = {};
  /// The phase must also receive this many bytes from asynchronous copies.
  int64_t bytes = 0;
  TEGULA_FIELDS(buffer, index, predicate, rank, bytes)
};

/// Makes the current phase wait for this many more bytes, and does not arrive.
struct MbarrierExpect {
  Value buffer, index, predicate;
  int64_t bytes = 0;
  TEGULA_FIELDS(buffer, index, predicate, bytes)
};

/// Counts bytes that the current phase expects as having arrived, in place of a copy that is left out.
struct MbarrierComplete {
  Value buffer, index, predicate, bytes;
  TEGULA_FIELDS(buffer, index, predicate, bytes)
};

/// Holds the current phase open until this thread's earlier `cp.async`s are done. It does not count as an arrival.
struct CpAsyncArrive {
  Value buffer, index;
  TEGULA_FIELDS(buffer, index)
};

/// Waits until the phase of this parity is over.
struct MbarrierWait {
  Value buffer, index, parity;
  /// Whether it must see what other blocks of the cluster stored, and not only what this block's copies brought.
  bool acquires_cluster = false;
  TEGULA_FIELDS(buffer, index, parity, acquires_cluster)
};

struct ClusterArrive {
  /// Whether the other blocks must see this thread's earlier writes.
  bool releases = false;
  TEGULA_FIELDS(releases)
};

struct Fence {
  TEGULA_NO_FIELDS
};

/// The kinds of asynchronous work that a thread commits in groups, and waits for in order.
TEGULA_NAMED_ENUM(Queue, wgmma, cp_async, tma_stores)

/// What this thread has started since the last commit becomes a group.
struct Commit {
  Queue queue = Queue::wgmma;
  TEGULA_FIELDS(queue)
};

struct Wait {
  Queue queue = Queue::wgmma;
  /// How many of the newest groups may still be running afterwards.
  int64_t pending = 0;
  TEGULA_FIELDS(queue, pending)
};

// Registers.

/// How many registers each thread of this warpgroup has from now on.
struct SetMaxRegisters {
  int64_t registers = 0;
  bool increases = false;
  TEGULA_FIELDS(registers, increases)
};

/// The same value, which must be in its registers at this very point. It keeps NVRTC from moving arithmetic across a
/// wait for wgmma, which writes registers without NVRTC's knowledge.
struct RegisterFence {
  Value value;
  TEGULA_FIELDS(value)
};

/// The same value, but ptxas cannot tell, so it cannot reuse results that it computed from the original.
struct Opaque {
  Value value;
  /// Different tags keep the builder from merging two `opaque`s of one value.
  int tag = 0;
  TEGULA_FIELDS(value, tag)
};

/// Gives the value of a `counter`, and then steps it on, modulo `period`.
struct Count {
  Value counter;
  int64_t period = 0;
  TEGULA_FIELDS(counter, period)
};

struct Pack {
  Values parts;
  TEGULA_FIELDS(parts)
};

/// As many elements as the result's type has.
struct Extract {
  Value pack;
  int64_t first = 0;
  TEGULA_FIELDS(pack, first)
};

/// Rounds two f32 to a pack of two 16-bit floats.
struct RoundPair {
  Value low, high;
  TEGULA_FIELDS(low, high)
};

/// For each half of these packs of two 16-bit floats: `then` if `a` and `b` compare so, and else `otherwise`.
struct SelectPair {
  Value a, b, then, otherwise;
  Code comparison = Code::less;
  TEGULA_FIELDS(a, b, then, otherwise, comparison)
};

// One thread's accesses. Each is at `offsets + displacement`, where the constant goes into the instruction. `number`
// says which access of a tile it came from, counted in the order of `walk`, for the report.

inline constexpr int from_no_tile = -1;

/// Gives a scalar or a pack, or zeros if the mask is false.
///
/// - `read_shifted` takes a vector at any alignment, from the two aligned vectors that cover it.
/// - In an `ldmatrix`, each lane names one row of four 8x8 matrices.
struct Read {
  Value memory, offsets, mask;
  int64_t displacement = 0;
  int number = from_no_tile;
  /// For an `ldmatrix`.
  bool transposes = false;
  TEGULA_FIELDS(memory, offsets, mask, displacement, number, transposes)
};

struct Write {
  Value memory, offsets, mask, data;
  int64_t displacement = 0;
  int number = from_no_tile;
  /// For an `stmatrix`.
  bool transposes = false;
  TEGULA_FIELDS(memory, offsets, mask, data, displacement, number, transposes)
};

/// A write to the shared memory of the block with this rank: by `st.async` if there is an mbarrier.
struct WriteDsmem {
  Value memory, offsets, mask, data;
  int64_t displacement = 0;
  int number = from_no_tile, rank = unset;
  OptionalValue mbarrier = {};
  TEGULA_FIELDS(memory, offsets, mask, data, displacement, number, rank, mbarrier)
};

/// An atomic operation. Gives the old value, if it is used.
struct Update {
  Value memory, offsets, mask, data;
  int64_t displacement = 0;
  int number = from_no_tile;
  Atomic kind = Atomic::add;
  OptionalValue expected = {};
  TEGULA_FIELDS(memory, offsets, mask, data, displacement, number, kind, expected)
};

// Asynchronous copies and the tensor cores.

/// Copies from global to shared memory if `predicate` holds. It writes zeros instead where `is_inside` is false.
struct CpAsync {
  Value buffer, offset, predicate, memory, source_offset, is_inside;
  int bytes = 0;
  TEGULA_FIELDS(buffer, offset, predicate, memory, source_offset, is_inside, bytes)
};

/// A TMA descriptor, which the host encodes. The lists have the fastest axis first. That axis has stride 1, which
/// `strides` leaves out.
struct TensorMap {
  Value memory;
  Values sizes, strides;
  /// TMA's box: the extents of what one copy moves.
  Shape box = {};
  /// Of a swizzled row in shared memory, or 0 for no swizzle.
  int64_t row_bytes = 0;
  TEGULA_FIELDS(memory, sizes, strides, box, row_bytes)
};

/// Fetches a tensor map into TMA's cache.
struct PrefetchMap {
  Value map, predicate;
  TEGULA_FIELDS(map, predicate)
};

/// Copies one box into a shared buffer, and counts its bytes on element `index` of `mbarriers`.
struct TmaLoad {
  Value buffer, offset, predicate, map, mbarriers, index;
  Values coordinates;
  /// Whether it goes to both blocks of a cluster of two.
  bool multicasts = false;
  TEGULA_FIELDS(buffer, offset, predicate, map, mbarriers, index, coordinates, multicasts)
};

struct TmaStore {
  Value memory, buffer, offset, predicate, map;
  Values coordinates;
  /// Whether it is a bulk reduce, which adds each element atomically.
  bool adds = false;
  TEGULA_FIELDS(memory, buffer, offset, predicate, map, coordinates, adds)
};

/// The buffer's shared-memory address in bytes, with the block's rank from bit 24 on.
struct SharedAddress {
  Value buffer;
  TEGULA_FIELDS(buffer)
};

/// `mma.sync` on fragments of 16 rows, 8 columns and 32 bytes of depth, or 64 for f64.
struct Mma {
  Value a, b, accumulator;
  TEGULA_FIELDS(a, b, accumulator)
};

/// `b` is a descriptor of shared memory, and `a` is one too, or a fragment in registers.
struct Wgmma {
  Value a, b;
  /// With none, the sum starts at zero.
  OptionalValue accumulator;
  DType a_type = f16, b_type = f16;
  bool transposes_a = false, transposes_b = false;
  /// Whether the sum starts at zero all the same, in the accumulator's registers.
  bool overwrites = false;
  TEGULA_FIELDS(a, b, accumulator, a_type, b_type, transposes_a, transposes_b, overwrites)
};

}  // namespace tegula::ir
