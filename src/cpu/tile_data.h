// A tile as the reference interpreter holds it: every element, and a flag for each that can be absent.
#pragma once

#include <vector>

#include "ir/ir.h"

namespace tegula::cpu {

/// What is computed from several elements gets the least of their flags.
enum class Flag : uint8_t {
  past_edge,
  /// Absent only because an index of a gather was outside.
  not_gathered,
  present,
};
/// One flag for each position, or none at all if every position is present.
using Flags = std::vector<Flag>;

struct TileData {
  explicit TileData(const Shape& shape = {});

  Shape shape;
  /// Row-major.
  std::vector<ir::Number> elements;
  /// An element is present if each of its coordinates is present in `present_along`, and it is itself present in
  /// `present`, which is row-major.
  std::vector<Flags> present_along;
  Flags present;

  /// Combines `present_along` and `present` into one flag for each element.
  Flags presence() const;
  /// Makes absent what is absent in `other`, which has this shape or rank 0.
  void intersect(const TileData& other);
};

/// `start` plus each element's coordinates times `strides`, in row-major order.
std::vector<int64_t> offsets_of(const Shape& shape, const Shape& strides, int64_t start = 0);

TileData moved(const TileData& tile, const ir::OpData& movement, const Shape& shape);
TileData joined(const TileData& first, const TileData& second, int axis);
TileData multiplied(const TileData& a, const TileData& b, DType dtype, bool tf32);
/// Gives the flag `otherwise` where `condition`, which has the same shape or is a scalar, is false.
TileData restricted(TileData tile, const TileData& condition, Flag otherwise);
/// For `add_present` and `fill_scattered`.
TileData added(const TileData& a, const TileData& b, DType dtype);
TileData with_whole_lines(TileData tile);
/// `values` holds the data of every value, by its number.
TileData scanned(const ir::Function& function, const ir::Scan& scan, const std::vector<TileData>& values);
TileData picked(const ir::Pick& pick, const Shape& shape, const std::vector<TileData>& values);
TileData reduced(const TileData& tile, int axis, ir::Code combiner, DType dtype);

}  // namespace tegula::cpu
