// How a matrix lies in shared memory.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

/// Swizzles repeat after this many rows, and after this many bytes of address.
inline constexpr int64_t swizzle_rows = 8, swizzle_period = 1024;
inline constexpr int64_t least_row_bytes = 32, most_row_bytes = 128;

/// A matrix as panels of rows of 32, 64 or 128 bytes. Within each eight rows, the 16-byte chunks are swizzled. That is
/// what TMA writes and the tensor cores read, and it keeps threads' accesses free of bank conflicts.
struct SharedFormat {
  DType dtype;
  Shape shape;
  /// The axis along which a row runs.
  int inner;
  /// 0 for a dense matrix, which is one panel with no swizzle.
  int64_t row_bytes;

  /// The format of any value that is a matrix in shared memory.
  static SharedFormat of(const Function& function, Value tile);
  /// With the widest swizzled rows that the shape allows, or else dense.
  static SharedFormat fitted(DType dtype, const Shape& shape, int inner);
  bool operator==(const SharedFormat&) const = default;

  Type type() const { return {dtype, shape, Space::shared}; }
  SharedTile tile_in(Value buffer, Value stage) const { return {buffer, stage, inner, row_bytes}; }
  SharedFormat transposed() const { return {dtype, {shape[1], shape[0]}, 1 - inner, row_bytes}; }

  int64_t panel_width() const { return row_bytes > 0 ? row_bytes / size_of(dtype) : shape[inner]; }
  int64_t rows() const { return shape[1 - inner]; }
  /// In bytes.
  int64_t alignment() const { return row_bytes > 0 ? swizzle_period : most_row_bytes; }
  /// The tile's size, with the padding that keeps the next tile aligned.
  int64_t elements() const;
  int64_t bytes() const { return elements() * size_of(dtype); }

  /// Offsets in elements, for coordinates that are scalars or tiles.
  Value row_start(Builder& builder, const Values& at) const;
  Value unswizzled_offset(Builder& builder, const Values& at) const;
  Value offset(Builder& builder, const Values& at) const;
  /// The tile of offsets of the matrix's top left part of this shape.
  Value offsets(Builder& builder, const Shape& part) const;
};

/// Declares a shared buffer for `count` tiles.
Value add_tile_buffer(Builder& builder, const SharedFormat& format, Sharing sharing, int64_t count = 1);

}  // namespace tegula::ir
