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

/// Tiles are (points, 1), or (points, channels). Axes are counted as in a point's coordinates, so 0 is the volume's
/// last.
class Cells {
 public:
  /// `x` is one volume of a batch, and `points` (P, axes) its points.
  Cells(const Tensor& x, const Tensor& points, const Tile& index, int64_t count, SampleOptions options);

  int axes() const { return static_cast<int>(fractions_.size()); }
  /// Bit `axis` of a corner's number says whether it is the far one along that axis.
  int corners() const { return 1 << axes(); }
  /// A corner's elements in a volume like `x`. Those outside are absent.
  Window at(const Tensor& x, const Tile& channels, int corner) const;
  /// A corner's weight, or its derivative by one of the point's coordinates.
  Tile weight(int corner, int derived = -1) const;

 private:
  std::vector<Tile> nearest_, fractions_, slopes_;
};

}  // namespace tegula::ops
