#pragma once

#include "ir/ir.h"
#include "layout/distribution.h"
#include "passes/analysis/access_cost.h"
#include "passes/analysis/contiguity.h"

namespace tegula::passes {

/// A tile's place in memory, as far as it is known.
struct AccessPattern {
  Shape shape;
  Contiguity offsets;
  int element_bytes;
  int max_width;
  /// Whether the offsets come from data, so that nothing can be guessed of them.
  bool is_gathered = false;

  static AccessPattern of(const ir::Function& function, const ir::Op& op, const std::vector<Contiguity>& analysis);
  /// For a tile that is not accessed: as if it were row-major and aligned.
  static AccessPattern dense(const Shape& shape, int element_bytes);
  /// The axes, from the smallest known stride to the unknown ones.
  std::vector<int> axes_by_stride() const;
  /// Elements in one access along the fastest axis.
  int64_t vector_width() const;
  /// The same access, with the axes that are contiguous with the unit-stride axis merged into that axis.
  AccessPattern merged() const;
  GlobalCost cost(const Distribution& distribution, bool stores) const;
  /// For a remark on an access that was lowered to vectors of only `bytes`: "moves 4 bytes at a time, ... because ...".
  std::string why_narrow(int64_t bytes) const;
};

}  // namespace tegula::passes
