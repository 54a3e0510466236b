// What the operations along the last axis share. Each has one kernel for rows that fit in a tile, and one that
// streams through a longer row in chunks.
#pragma once

#include "common.h"

namespace tegula::ops {

struct Rows {
  /// Checks that `x` has an axis, and that `out` is like it.
  Rows(const char* operation, const Array& x, const Array& out);
  const Array& x() const { return views[0]; }
  const Array& out() const { return views[1]; }

  std::vector<Array> views;
  /// Whole rows, or nothing if one is too long.
  Shape tile;
  int64_t chunk;
};

/// In a kernel: declares a grid over tiles of whole rows, and returns this block's windows.
std::pair<Window, Window> tile_of_rows(const Tensor& x, const Tensor& out, const Shape& tile);
/// In a kernel: declares a grid over rows, and returns this block's row of each.
std::pair<Tensor, Tensor> one_row(Tensor x, Tensor out);

}  // namespace tegula::ops
