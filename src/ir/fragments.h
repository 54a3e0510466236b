// How a dot is shared among warps, and how its operands lie in shared memory.
//
// A warp owns slabs of 16 rows and `width` columns of the result. Lane l has rows l / 4 and l / 4 + 8 of a slab, and of
// each 8 columns the pair 2 * (l % 4). Four warps in a row are what one wgmma works on.
#pragma once

#include "ir/builder.h"
#include "ir/target.h"

namespace tegula::ir {

inline constexpr int slab_rows = 16, warpgroup_warps = 4;
/// The depth of one instruction.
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

  /// Of an `async_load` or a `shared_tile`.
  static SharedFormat of(const Function& function, Value tile);
  Type type() const { return {dtype, shape, Space::shared}; }
  SharedTile tile_in(Value buffer, Value offset) const { return {buffer, offset, inner, row_bytes}; }

  int64_t panel_width() const { return row_bytes / size_of(dtype); }
  int64_t rows() const { return shape[1 - inner]; }
  /// With the padding that keeps the next tile aligned.
  int64_t elements() const;
  /// In elements, for coordinates that are scalars or tiles.
  Value row_start(Builder& builder, const Values& at) const;
  Value unswizzled_offset(Builder& builder, const Values& at) const;
  Value offset(Builder& builder, const Values& at) const;
};

struct Fragments {
  Fragments(const Function& function, const Op& dot);

  Distribution accumulator() const;
  /// For a first operand in registers.
  Distribution left_operand(int64_t unpadded_depth) const;
  /// `inner` is the axis that would be best.
  SharedFormat format(int side, DType dtype, int inner) const;

  DotUnit unit;
  Shape shape;
  int64_t warps_down, warps_across, slabs, width;
  /// In elements: of one instruction, and of all with their padding.
  int64_t step, depth;
};

/// What each thread starts with in a block of this many warps and a producer, which then hands most of its own over.
int64_t registers_at_entry(const Target& target, int64_t consumer_warps);

/// A buffer that lives throughout, for this many tiles.
Value add_tile_buffer(Builder& builder, const SharedFormat& format, int64_t count);

}  // namespace tegula::ir
