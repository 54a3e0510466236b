// Works out addresses ahead of the code that they belong to: for a later trip of a loop, or in another warp.
#pragma once

#include <map>

#include "ir/builder.h"

namespace tegula::passes {

class Foresight {
 public:
  /// What is defined outside `region` is taken as it is.
  Foresight(const ir::Function& function, const ir::Region& region);

  /// Whether `value` follows from indices of the grid and of loops, by arithmetic and scalar loads from inputs.
  bool can_foresee(ir::Value value) const;
  /// Says what stands for an index.
  void assume(const ir::Values& indices, const ir::Values& values);
  /// Builds `value` again from those. Use a copy of this object for each region that is built.
  ir::Value foresee(ir::Builder& builder, ir::Value value);
  ir::Values foresee(ir::Builder& builder, const ir::Values& values);

 private:
  const ir::Function& function_;
  std::set<ir::Value> unknowable_, inside_;
  std::map<ir::Value, ir::Value> built_;
};

}  // namespace tegula::passes
