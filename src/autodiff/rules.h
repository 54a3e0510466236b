// The derivative of each operation on tiles, written in the language.
//
// A *cotangent* is the gradient of the loss with respect to one value. It is f32, or f64 for an f64. Its absent
// elements mean zero, and it is absent at least where its value is. That keeps an infinity past an edge out of every
// sum.
#pragma once

#include "language/trace.h"

namespace tegula::autodiff {

DType cotangent_type(DType dtype);

/// As the operations of these names in tile_forms.h.
Tile with_edges_of(const Tile& tile, const Tile& model);
Tile add_present(const Tile& a, const Tile& b);
/// It is never absent itself.
Tile is_present(const Tile& tile);

/// An operation that has been replayed, and its result's cotangent.
struct Step {
  ir::OpData op;
  std::vector<Tile> operands;
  Tile result, cotangent;
  /// Whether the result goes straight into a sum, which it would have spoilt if it were infinite.
  bool is_summed = false;
};

/// What the step adds to the cotangent of one operand. Not for a slice or a scan.
Tile pull_back(const Step& step, size_t operand);

/// Takes a cotangent for each of the scan's tiles that it has one for, and gives one for each tile of floats, and then
/// for each captured scalar. `scan` is the replayed one.
using Cotangents = std::vector<std::optional<Tile>>;
Cotangents pull_back_scan(const ir::Scan& scan, const Cotangents& results);

/// The elements one place later along the axis, or earlier, with `filler` in the place that is left empty.
Tile shifted(const Tile& tile, int axis, bool is_later, const Operand& filler);

}  // namespace tegula::autodiff
