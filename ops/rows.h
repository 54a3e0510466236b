// What the operations along the last axis have in common. A tile holds whole rows where that fits, in a cluster if need
// be; otherwise a block streams through one row in chunks.
#pragma once

#include "common.h"

namespace tegula::ops {

struct RowTiling {
  /// Whole rows, or nothing if one is too long.
  Shape tile;
  /// Whether the tile is one row, in a window that starts at the 16-byte boundary before it.
  bool realigns = false;
  bool operator==(const RowTiling&) const = default;
};

struct Rows {
  /// Checks that `x` has an axis, and that `out` is like it. A kernel that only `reduces` can spread a row over a
  /// cluster, and so hold longer rows.
  Rows(const char* operation, const Array& x, const Array& out, bool reduces);
  const Array& x() const { return views[0]; }
  const Array& out() const { return views[1]; }
  bool streams() const { return tiling.tile.empty(); }

  std::vector<Array> views;
  RowTiling tiling;
  int64_t chunk;
};

struct RowWindows {
  Window from, to;
  /// The first element of each row of `from`.
  Window first;
  /// Where the windows start along the last axis.
  Tile origin;
};

/// In a kernel: declares a grid over tiles of whole rows, and returns this block's windows.
RowWindows tile_of_rows(const Tensor& x, const Tensor& out, const RowTiling& tiling);
/// In a kernel: declares a grid over rows, and returns this block's row of each.
std::pair<Tensor, Tensor> one_row(Tensor x, Tensor out);

}  // namespace tegula::ops
