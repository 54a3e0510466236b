// What the operations along the last axis have in common. A tile holds whole rows where that fits, in a cluster if need
// be. Longer rows go in chunks: see chunks.h.
#pragma once

#include "common.h"

namespace tegula::ops {

struct RowTiling {
  /// Of whole rows, or a matrix with one chunk of each.
  Shape tile;
  /// Whether the tile is of one row, in a window that starts at a 16-byte boundary of the result.
  bool realigns = false;
  /// The kernel is compiled for whole rows of at least this length, so that the elements before it need no masks.
  int64_t least_length = 0;
  /// As in `GridOptions`.
  int threads = 0, stages = 0;
  bool operator==(const RowTiling&) const = default;

  /// How far before a row its first window may start.
  int64_t slack(DType dtype) const { return realigns ? vector_elements(dtype) - 1 : 0; }
};

/// For short rows that no vector divides. The very short ones get a kernel for just their length, in which they are one
/// run that moves in vectors. The others move element by element, which is fast enough only with few masks.
RowTiling for_odd_rows(const Array& x);

/// For rows that move in vectors, in a call that is worth a kernel of its own. The tile has little padding.
RowTiling for_aligned_rows(const Array& x);

struct Rows {
  /// Checks that `x` has an axis, and that `out` is like it. A kernel that only `reduces` can spread a row over a
  /// cluster, and so hold longer rows.
  Rows(const char* operation, const Array& x, const Array& out, bool reduces);
  const Array& x() const { return views[0]; }
  const Array& out() const { return views[1]; }

  std::vector<Array> views;
  RowTiling tiling;
  bool are_whole = false;
  /// Whether the rows lie side by side in memory, as those along any axis but a dense tensor's last do.
  bool are_interleaved = false;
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

}  // namespace tegula::ops
