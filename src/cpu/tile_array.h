// How a tile that is held lies in its array.
#pragma once

#include <string>

#include "ir/ir.h"

namespace tegula::cpu {

/// A cache line. Every array starts on one, and no vector is longer.
inline constexpr int64_t line_bytes = 64;

/// An expression for each axis.
using Coordinates = std::vector<std::string>;

/// The last axis that is longer than 1, or -1.
int inner_axis(const Shape& shape);

struct TileArray {
  /// Row by row, with no gaps.
  static TileArray dense(std::string name, const ir::Type& type);
  /// For a matrix that `multiply` reads or writes, with neighbours along `inner` side by side. Each line of those
  /// starts on a cache line, and takes an odd number of them, so that successive lines fall into different sets of the
  /// cache.
  static TileArray padded(std::string name, const ir::Type& type, int inner);

  std::string element(const Coordinates& at) const;
  int64_t bytes() const { return count * size_of(type.dtype); }

  std::string name;
  ir::Type type;
  /// The axis along which neighbours lie side by side, and so that of the innermost loop.
  int inner;
  Shape strides;
  int64_t count;
};

}  // namespace tegula::cpu
