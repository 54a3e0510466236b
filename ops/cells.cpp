#include "cells.h"

namespace tegula::ops {

SampleTiling SampleTiling::of(const Array& x) {
  // For a planar volume, all points are sampled from a few channels at a time, so that those channels stay in L2.
  if (x.strides()[1] != 1 || x.size(1) == 1) return {128, covering(x.size(1), 2), true, x.size(1) <= 2};
  int64_t channels = covering(x.size(1), 32);
  return {std::min<int64_t>(128, 2048 / (channels * size_of(x.dtype()))), channels, false, x.size(1) <= channels};
}

Cells::Cells(const Tensor& x, const Tensor& points, const Tile& index, int64_t count, SampleOptions options) {
  DType type = x.dtype() == f64 ? f64 : working_type(points.dtype());
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    Tile size = x.size(-1 - axis).to(type), slope = (options.align_corners ? size - 1 : size) / 2;
    Tile place =
        (load(points.tile({count, 1}, {index, axis})).to(type) + 1) * slope - (options.align_corners ? 0 : 0.5);
    if (options.padding == Padding::reflection) {
      Tile start = full({}, options.align_corners ? 0 : -0.5, type), span = 2 * slope, distance = abs(place - start);
      Tile is_mirrored = floor(distance / span) % 2 != 0, past = distance % span;
      slope = where(is_mirrored == (place < start), slope, -slope);
      place = start + where(is_mirrored, span - past, past);
    }
    if (options.padding != Padding::zeros) {
      // NaN fails every comparison, and so goes to the first element.
      slope = where(place > 0 && place < size - 1, slope, 0);
      place = where(place > 0, minimum(place, size - 1), 0);
    }
    // Move a point that is far outside, or NaN, to -2, where all its corners are absent.
    place = where(place > -2 && place < size + 1, place, -2);
    nearest_.push_back(floor(place).to(i32));
    fractions_.push_back(place - floor(place));
    slopes_.push_back(slope);
  }
}

Window Cells::at(const Tensor& x, const Tile& channels, int corner) const {
  std::vector<Operand> indices{channels};
  for (int axis = axes(); axis-- > 0;) indices.emplace_back(nearest_[axis] + (corner >> axis & 1));
  return x.at(indices);
}

Tile Cells::weight(int corner, int derived) const {
  Tile product;
  for (int axis = 0; axis < axes(); ++axis) {
    bool is_far = (corner >> axis & 1) != 0;
    Tile factor = axis == derived ? (is_far ? slopes_[axis] : -slopes_[axis])
                  : is_far        ? fractions_[axis]
                                  : 1 - fractions_[axis];
    product = axis == 0 ? factor : product * factor;
  }
  return product;
}

}  // namespace tegula::ops
