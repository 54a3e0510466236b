// How a dot is shared among warps, and how its operands lie in shared memory.
//
// A warp owns slabs of 16 rows and `width` columns of the result. Lane l holds rows l / 4 and l / 4 + 8 of a slab, and
// in each group of 8 columns the pair that starts at 2 * (l % 4). One wgmma works on four consecutive warps.
#pragma once

#include "ir/builder.h"
#include "ir/target.h"

namespace tegula::ir {

inline constexpr int slab_rows = 16, warpgroup_warps = 4;
/// The depth (K) of one mma or wgmma, in bytes.
inline constexpr int step_bytes = 32;
/// Swizzles repeat after this many bytes of address.
inline constexpr int64_t swizzle_period = 1024;

/// A matrix as panels of rows of 32, 64 or 128 bytes. Within each eight rows, the 16-byte chunks are swizzled.
struct SharedFormat {
  DType dtype;
  Shape shape;
  /// The axis along which a row runs.
  int inner;
  int64_t row_bytes;

  /// The format of the result of an `async_load` or a `shared_tile`.
  static SharedFormat of(const Function& function, Value tile);
  Type type() const { return {dtype, shape, Space::shared}; }
  SharedTile tile_in(Value buffer, Value offset) const { return {buffer, offset, inner, row_bytes}; }

  int64_t panel_width() const { return row_bytes / size_of(dtype); }
  int64_t rows() const { return shape[1 - inner]; }
  /// The tile's size, with the padding that keeps the next tile aligned.
  int64_t elements() const;
  /// Offsets in elements, for coordinates that are scalars or tiles.
  Value row_start(Builder& builder, const Values& at) const;
  Value unswizzled_offset(Builder& builder, const Values& at) const;
  Value offset(Builder& builder, const Values& at) const;
};

struct Fragments {
  Fragments(const Function& function, const Op& dot);

  Distribution accumulator() const;
  /// For a first operand in registers.
  Distribution left_operand(int64_t unpadded_depth) const;
  /// The format of operand `side` in shared memory. `inner` is the preferred contiguous axis, which is overridden if
  /// the tensor cores cannot transpose this type.
  SharedFormat format(int side, DType dtype, int inner) const;

  DotUnit unit;
  Shape shape;
  int64_t warps_down, warps_across, slabs, width;
  /// Along K, in elements: the depth of one instruction, and that of the whole dot, padded to a multiple of it.
  int64_t step, depth;
};

/// The registers that each thread has at launch in a block of these consumers and a producer warpgroup, before
/// `setmaxnreg` moves most of the producer's to the consumers.
int64_t registers_at_entry(const Target& target, int64_t consumer_warps);

/// Declares a shared buffer for `count` tiles, which is live throughout the kernel.
Value add_tile_buffer(Builder& builder, const SharedFormat& format, int64_t count);

}  // namespace tegula::ir
