#include "cells.h"

namespace tegula::ops {
namespace {

/// A position along an axis, counted in elements, and its derivative by the point's coordinate.
struct Place {
  Tile value, slope;
};

class Axis {
 public:
  Axis(const Tile& size, SampleOptions options)
      : size_(size), scale_((options.align_corners ? size - 1 : size) / 2), options_(options) {}

  std::vector<Tap> taps_at(const Tile& coordinate) const {
    Place place{(coordinate + 1) * scale_ + start(), scale_};
    if (options_.padding == Padding::reflection) place = reflected(place);
    // As in PyTorch, a cubic pads each tap, so its point must be free to lie outside.
    bool is_cubic = options_.interpolation == Interpolation::cubic;
    if (options_.padding != Padding::zeros) place = clamped(place, is_cubic ? 2 : 0);
    // The rules of `abs` and `minimum` would give a slope that is not 0 at NaN, or on the border.
    place.value = with_gradient_of(within_reach(place.value, is_cubic ? 2 : 1), place.slope * coordinate);
    if (is_cubic) return cubic_taps(place);
    if (options_.interpolation == Interpolation::nearest)
      return {{round(place.value).to(i32), full({}, 1, size_.dtype()), zeros({}, size_.dtype())}};
    Tile first = floor(place.value).to(i32), t = place.value - floor(place.value);
    return {{first, 1 - t, -place.slope}, {first + 1, t, place.slope}};
  }

 private:
  /// Where the coordinate -1 lies.
  double start() const { return options_.align_corners ? 0 : -0.5; }

  Place reflected(const Place& place) const {
    Tile span = 2 * scale_, is_before = place.value < start(), distance = abs(place.value - start());
    Tile is_mirrored = floor(distance / span) % 2 != 0, past = distance % span;
    return {start() + where(is_mirrored, span - past, past),
            where(is_mirrored == is_before, place.slope, -place.slope)};
  }

  /// To at most `margin` outside. NaN fails every comparison, and so goes to the lower end.
  Place clamped(const Place& place, int margin) const {
    Tile last = size_ - (1 - margin), is_past_first = place.value > -margin;
    return {where(is_past_first, minimum(place.value, last), -margin),
            where(is_past_first && place.value < last, place.slope, 0)};
  }

  /// Moves a point that is far outside, or NaN, to where all its taps are absent and their indices fit an i32.
  Tile within_reach(const Tile& value, int reach) const {
    return where(value > -1 - reach && value < size_ + reach, value, -1 - reach);
  }

  std::vector<Tap> cubic_taps(const Place& place) const {
    constexpr double a = -0.75;
    auto index = [&](int offset) {
      Place tap{floor(place.value) + offset, place.slope};
      if (options_.padding == Padding::reflection) tap = reflected(tap);
      return (options_.padding == Padding::zeros ? tap : clamped(tap, 0)).value.to(i32);
    };
    // For the point's distance d from one of the inner taps: that tap, and its outer neighbour.
    auto inner = [&](int offset, const Tile& d, const Tile& d_slope) {
      return Tap{index(offset), ((a + 2) * d - (a + 3)) * d * d + 1, (3 * (a + 2) * d - 2 * (a + 3)) * d * d_slope};
    };
    auto outer = [&](int offset, const Tile& d, const Tile& d_slope) {
      return Tap{index(offset), a * d * (1 - d) * (1 - d), a * (1 - d) * (1 - 3 * d) * d_slope};
    };
    Tile t = place.value - floor(place.value), slope = place.slope;
    return {outer(-1, t, slope), inner(0, t, slope), inner(1, 1 - t, -slope), outer(2, 1 - t, -slope)};
  }

  /// `scale_` is how many elements one unit of a coordinate spans.
  Tile size_, scale_;
  SampleOptions options_;
};

}  // namespace

SampleTiling SampleTiling::of(const Array& x) {
  // For a planar volume, all points are sampled from a few channels at a time, so that those channels stay in L2.
  // A CPU spends longer on finding a point's cell, and so shares that among more of them.
  int64_t few = x.device().compiles_for_cpu() ? 4 : 2;
  if (x.strides()[1] != 1 || x.size(1) == 1) return {128, covering(x.size(1), few), true, x.size(1) <= few};
  int64_t channels = covering(x.size(1), 32);
  return {std::min<int64_t>(128, 2048 / (channels * size_of(x.dtype()))), channels, false, x.size(1) <= channels};
}

Cells::Cells(const Tensor& x, const Tensor& points, const Tile& index, int64_t count, SampleOptions options) {
  DType type = x.dtype() == f64 ? f64 : working_type(points.dtype());
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    Tile coordinate = load(points.tile({count, 1}, {index, axis})).to(type);
    taps_.push_back(Axis(x.size(-1 - axis).to(type), options).taps_at(coordinate));
  }
}

int Cells::size() const {
  size_t elements = 1;
  for (const std::vector<Tap>& taps : taps_) elements *= taps.size();
  return static_cast<int>(elements);
}

const Tap& Cells::tap(int element, int axis) const {
  int width = static_cast<int>(taps_[axis].size());
  for (int faster = 0; faster < axis; ++faster) element /= width;
  return taps_[axis][element % width];
}

Window Cells::at(const Tensor& x, const Tile& channels, int element) const {
  std::vector<Operand> indices{channels};
  for (int axis = axes(); axis-- > 0;) indices.emplace_back(tap(element, axis).index);
  return x.at(indices);
}

Tile Cells::weight(int element, int derived) const {
  Tile product;
  for (int axis = 0; axis < axes(); ++axis) {
    const Tile& factor = axis == derived ? tap(element, axis).slope : tap(element, axis).weight;
    product = axis == 0 ? factor : product * factor;
  }
  return product;
}

std::array<Tile, 3> grid_of_samples(const Tensor& x, const Tensor& points, const Tensor& out, SampleTiling tiling) {
  require(points.size(0) == x.size(0) && points.size(2) == x.rank() - 2);
  require(out.size(0) == x.size(0) && out.size(1) == x.size(1) && out.size(2) == points.size(1));
  if (!tiling.has_every_channel) return grid(out.tiles({1, tiling.channels, tiling.points}));
  // An extent that is the constant 1 shows that no two blocks load one point, so a derived gradient can store theirs.
  require(x.size(1) <= tiling.channels);
  return grid({x.size(0), 1, ceil_div(points.size(1), tiling.points)});
}

}  // namespace tegula::ops
