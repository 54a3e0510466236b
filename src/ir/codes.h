// The operations of the IR. Operands are in (), attributes in [].
#pragma once

#include <cstdint>
#include <string>

namespace tegula::ir {

enum class Code : uint8_t {
  // Sources.
  constant,         // [bits]
  iota,             // 0, 1, 2, ... along one axis
  memory,           // [argument]: a tensor's first element
  size,             // [argument, axis]
  stride,           // [argument, axis]
  scalar,           // [argument]
  extent,           // [argument, 0 for the offset of its lowest element or 1 for one past its highest]
  grid_reciprocal,  // [axis, 0 for the multiplier or 1 for the shift]: for n < 2^31, n * multiplier >> shift

  // Elementwise. An operand has the result's shape, or rank 0.
  negate,
  abs,
  bit_not,
  exp,
  exp2,
  log,
  log2,
  sqrt,
  rsqrt,
  sin,
  cos,
  tanh,
  erf,
  floor,
  ceil,
  round,
  fast_exp2,
  fast_reciprocal,
  cast,
  bitcast,
  add,
  subtract,
  multiply,
  divide,
  fast_divide,
  remainder,
  pow,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  less,
  less_equal,
  equal,
  not_equal,
  select,  // (condition, then, otherwise)

  // Movement: each element of the result is one element of the operand.
  broadcast,  // from rank 0, or along the axes of extent 1
  reshape,
  permute,  // [the operand's axis for each axis]
  slice,    // [axis, start]; elements outside the operand are undefined
  convert,  // [the digits that the author pinned, if any]: the same tile in another distribution

  // Only in traces, where elements can be absent. `resolve_edges` turns these into masks.
  view,            // (memory, offset, valid, then origin, low, high, stride for each axis): see view.h
  scattered_view,  // (memory, offsets)
  restrict,     // (tile, condition) [the one axis along which that varies or -1, 1 for a gather's bounds]: absent where
                // false
  atomic_view,  // (view, tile, what a compare_exchange expects) [Atomic] -> the old elements
  load_view,    // (view)
  store_view,   // (view, tile)
  fill,         // (tile, scalar)
  join,         // (first, second) [axis]

  // Tiles.
  reduce,          // (tile, mask) [axis, the combining code]
  reduce_in_warp,  // the same, but leaves one partial result for each warp along the axis
  scan,            // (tile) [axis, the combining code]
  scan_in_warp,    // (tile) [axis, the combining code, 1 to leave out each element itself], for an axis within one warp
  dot,             // (a, b, what is added) [see dot.h]
  box,             // see box.h: the same elements as a load's or a store's offsets and mask, for the copy engine
  fetch,           // (memory, offsets, mask, box if any) [SharedFormat]: a load into shared memory
  shared_tile,     // (buffer, offset) [SharedFormat]
  copy_in,         // (memory, offsets, mask, shared tile) [a distribution]: starts the copy
  atomic,          // (memory, offsets, mask, tile, expected) [Atomic] -> the old elements, if they are wanted
  load,            // (memory, offsets, mask, box if any): zero where the mask is false
  store,           // (memory, offsets, mask, tile, then a box and its buffer, if any)
  grid,            // (extents, then a persistent block's number) [see ir.h] -> indices
  require,         // (condition), checked on the host

  // Control, shared memory, and what threads do together.
  loop,             // (begin, end, initial values) [step] {index, carried values -> next values} -> last values
  branch,           // (condition) {-> values} {-> values} -> values
  threads,          // {}: each thread runs it for itself, and its tiles are that thread's own
  last_trip,        // (condition), in a loop's body: if it holds, the loop ends after this trip
  expect,           // (condition) [1 if a GPU checks it too]: the checking devices report it if it is false
  warn_if,          // (condition): the simulator gives the warning in `text` if any element is true
  print,            // (mask, numbers): a line for each element, from the format in `text`
  assembly,         // (operands): the PTX in `text`, for each element
  shared_buffer,    // (the mbarrier of one that is sent) [byte offset, Sharing, alignment if more than a vector]
  local_buffer,     // an array for each thread
  constant_buffer,  // [each element's bits]
  barrier,          // [its name and how many threads meet, if not all]
  mbarrier_init,    // (buffer, index, predicate) [arrivals in each phase]
  mbarrier_arrive,  // (buffer, index, predicate, a block's rank if not this one) [bytes that the phase must receive
                    // too]
  mbarrier_wait,    // (buffer, index, parity) [1 if other blocks' stores count on it]: until that phase is over
  opaque,           // (value) [a number to tell them apart]: the same value, of which nothing is remembered
  thread_index,
  shuffle,  // (value, lane) [1 if the source is this thread's lane XOR `lane`, 0 if it is `lane`]
  ballot,   // (condition) -> a bit for each lane

  // Warps with roles, and the engines that work for them.
  block_index,     // in a cluster, that cluster's
  block_count,     // the same, that were launched
  block_rank,      // within its cluster
  cluster_arrive,  // [1 if it publishes what this thread has done]
  cluster_wait,
  warp_index,     // known to be the same in every lane
  elect,          // true in one lane
  set_registers,  // [for each thread of this warpgroup, from now on; 1 if that is more]
  await_turn,     // (a barrier's name): until another warpgroup has passed it
  pass_turn,      // (a barrier's name), without waiting
  counter,        // starts at 0
  count,          // (counter) [period]: its value, after which it steps on
  commit,         // [Queue]: what this thread has started becomes a group
  wait,           // [Queue, how many of the newest groups may go on]
  settle,         // (value): the same, held in its registers at this very point
  proxy_fence,    // shows this thread's writes to the tensor cores and the copy engine
  tensor_map,     // (memory, sizes, strides but the first) [bytes in a swizzled row, the box's extents]; fastest axis
                  // first
  copy_box_in,    // (buffer, offset, predicate, tensor map, mbarriers, index, coordinates) [1 to reach both blocks of a
                  // pair]

  // Only in the thread IR. Here a value of shape (n) is n elements packed in one thread's registers.
  pack,        // (parts)
  extract,     // (pack) [first element]
  round_pair,  // (f32, f32) -> two 16-bit floats
  warp_barrier,
  shared_address,  // (buffer), in bytes, with the block's rank from bit 24 on
  copy_async,      // (buffer, offset, predicate, memory, offset, false for zeros instead) [bytes]
  copy_box_out,    // (memory, buffer, offset, predicate, tensor map, coordinates)
  mma,             // (a, b, accumulator), as fragments of 16 rows, 8 columns and 32 bytes of depth
  mma_fence,
  warpgroup_mma,   // (a or its descriptor, b's descriptor, accumulator if any) [their types, 1 for each that is
                   // transposed]
  read_matrices,   // as read [the same, then 1 to transpose]: each lane names one row of four 8x8 matrices
  write_matrices,  // as write
  read,  // (memory, offset, predicate) [added to the offset, which tile access it is part of] -> a pack, or zeros
  read_shifted,  // the same at any alignment, from the two aligned vectors that cover it
  write,         // (memory, offset, predicate, value) [the same]
  write_peer,    // (the same, then an mbarrier, if any) [the same, then a block's rank], in that block's shared memory
  update,  // (memory, offset, predicate, value, expected) [the same, then Atomic] -> the old value, if it is wanted
};

/// Work that goes on behind a warp's back.
enum class Queue : uint8_t { mma, copies, box_stores };

enum class Sharing : uint8_t {
  /// It holds a tile on its way between threads.
  passing,
  /// The same, with the whole tile in each block of the cluster.
  mirrored,
  /// Mirrored and written once, by stores that count on an mbarrier. It lives throughout.
  sent,
  /// The author's, or mbarriers. It lives throughout.
  declared,
};

enum class Atomic : uint8_t { add, min, max, exchange, compare_exchange };
/// For those before `exchange`.
constexpr Code combiner_of(Atomic kind) {
  return kind == Atomic::add ? Code::add : kind == Atomic::min ? Code::min : Code::max;
}

constexpr bool is_elementwise(Code code) { return code >= Code::negate && code <= Code::select; }
constexpr bool is_comparison(Code code) { return code >= Code::less && code <= Code::not_equal; }
constexpr bool is_movement(Code code) { return code >= Code::broadcast && code <= Code::convert; }
constexpr bool is_parameter(Code code) { return code >= Code::memory && code <= Code::grid_reciprocal; }
constexpr bool is_buffer(Code code) { return code >= Code::shared_buffer && code <= Code::constant_buffer; }
constexpr bool is_thread_only(Code code) { return code >= Code::pack; }
constexpr bool is_tile_only(Code code) {
  return code == Code::iota || code == Code::threads || (code >= Code::broadcast && code <= Code::grid);
}

/// What an operation does besides giving results.
enum class Effect : uint8_t {
  none,
  reads,
  writes,
  /// It stays where it is and is never removed.
  pinned,
  /// Whatever its regions do.
  nested,
};
Effect effect_of(Code code);

std::string to_string(Code code);

}  // namespace tegula::ir
