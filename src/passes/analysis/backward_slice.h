// The backward slice of an address: the operations that it depends on. Building that slice again gives the address
// ahead of the code that it belongs to, for a later iteration of a loop or in a producer warp.
#pragma once

#include <map>

#include "ir/builder.h"

namespace tegula::passes {

class BackwardSlice {
 public:
  /// Values defined outside `region` are not rebuilt, but used directly.
  BackwardSlice(const ir::Function& function, const ir::Region& region);

  /// Whether `value` follows from the indices of the grid and of loops, by arithmetic, lookups and scalar loads from
  /// inputs.
  bool can_rebuild(ir::Value value) const;
  /// Makes `rebuild` substitute `values` for these grid or loop indices.
  void assume(const ir::Values& indices, const ir::Values& values);
  /// Builds the slice of `value` again, with the substitutions from `assume`. Results are cached and may not be visible
  /// from another region, so take a copy of this object for each new region.
  ir::Value rebuild(ir::Builder& builder, ir::Value value);
  ir::Values rebuild(ir::Builder& builder, const ir::Values& values);
  /// Builds any operation again, with its operands rebuilt. A loop loses its variables. `fill` builds each of its
  /// regions, given the old region and the slice to use in there.
  using RegionBuilder = std::function<void(const ir::Region& old, BackwardSlice& inside)>;
  void repeat(ir::Builder& builder, const ir::Op& op, const RegionBuilder& fill);
  /// Repeats each operation of `region`, and all that is inside it.
  void repeat_all(ir::Builder& builder, const ir::Region& region);

 private:
  const ir::Function& function_;
  std::set<ir::Value> not_rebuildable_, inside_;
  std::map<ir::Value, ir::Value> built_;
};

}  // namespace tegula::passes
