// A loaded tile of any shape, seen as the matrix that shared memory holds.
#pragma once

#include "ir/builder.h"
#include "passes/analysis/access_pattern.h"

namespace tegula::passes {

class MatrixView {
 public:
  /// By the author's own permutes and reshapes, which lead from a load to `matrix`.
  static MatrixView leading_to(const ir::Function& function, ir::Value matrix);
  /// With its rows along the tile's most contiguous axis. Where the offsets and the mask repeat along an axis, as those
  /// of a scale for each group of columns do, each run is held just once.
  static MatrixView of(const AccessPattern& pattern, const Contiguity& mask);

  /// Takes a recomputable tile from the load's shape to the matrix's, or back.
  ir::Value to_matrix(ir::Builder& builder, ir::Value tile) const;
  ir::Value from_matrix(ir::Builder& builder, ir::Value matrix) const;

  const Shape& shape() const { return shape_; }
  /// For each of the matrix's two axes: the load's axes that make it up, from fastest to slowest, without those of
  /// extent 1. Empty if one of the load's axes is cut up on the way.
  std::optional<std::array<Shape, 2>> merged_axes() const;

 private:
  explicit MatrixView(Shape loaded) : loaded_(loaded), shape_(std::move(loaded)) {}
  void add(ir::OpData movement, const Shape& to);

  struct Step {
    ir::OpData movement;
    Shape from, to;
  };
  Shape loaded_, shape_;
  std::vector<Step> steps_;
};

}  // namespace tegula::passes
