// Where `grid_sample`'s points fall in a volume: the kernels' common part, and the tiles that suit a volume's order.
#pragma once

#include "common.h"

namespace tegula::ops {

struct SampleTiling {
  int64_t points, channels;
  /// Whether channels lie apart in memory.
  bool is_planar, has_every_channel;
  bool operator==(const SampleTiling&) const = default;

  static SampleTiling of(const Array& x);
};

/// One of the elements that a point blends along one axis.
struct Tap {
  Tile index, weight;
  /// The weight's derivative by the point's coordinate.
  Tile slope;
};

/// A point's cell is the elements that it blends: 1, 2 or 4 along each axis. Tiles are (points, 1), or (points,
/// channels). Axes are counted as in a point's coordinates, so 0 is the volume's last.
class Cells {
 public:
  /// `x` is one volume of a batch, and `points` (P, axes) its points.
  Cells(const Tensor& x, const Tensor& points, const Tile& index, int64_t count, SampleOptions options);

  int axes() const { return static_cast<int>(taps_.size()); }
  /// How many elements a cell has.
  int size() const;
  /// One element of each cell, in a volume like `x`. Those outside are absent.
  Window at(const Tensor& x, const Tile& channels, int element) const;
  /// An element's weight, or its derivative by one of the point's coordinates.
  Tile weight(int element, int derived = -1) const;

 private:
  const Tap& tap(int element, int axis) const;

  /// For each axis.
  std::vector<std::vector<Tap>> taps_;
};

/// In a kernel: declares a grid over `out` (N,C,P), and returns this block's batch, tile of channels and tile of
/// points.
std::array<Tile, 3> grid_of_samples(const Tensor& x, const Tensor& points, const Tensor& out, SampleTiling tiling);

void grid_sample_kernel(Tensor x, Tensor points, Tensor out, SampleOptions options, SampleTiling t);

}  // namespace tegula::ops
