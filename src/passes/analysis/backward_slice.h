// The backward slice of an address: the operations that it depends on. Building that slice again gives the address
// ahead of the code that it belongs to, for a later iteration of a loop or in a producer warp.
#pragma once

#include <map>

#include "ir/builder.h"

namespace tegula::passes {

class BackwardSlice {
 public:
  /// What is defined outside `region` is used as it is.
  BackwardSlice(const ir::Function& function, const ir::Region& region);

  /// Whether `value` follows from the indices of the grid and of loops, by arithmetic and scalar loads from inputs.
  bool can_rebuild(ir::Value value) const;
  /// Says what stands for these indices.
  void assume(const ir::Values& indices, const ir::Values& values);
  /// Builds `value` again from those. What it has built is reused, so take a copy of this object for each new region.
  ir::Value rebuild(ir::Builder& builder, ir::Value value);
  ir::Values rebuild(ir::Builder& builder, const ir::Values& values);

 private:
  const ir::Function& function_;
  std::set<ir::Value> not_rebuildable_, inside_;
  std::map<ir::Value, ir::Value> built_;
};

}  // namespace tegula::passes
