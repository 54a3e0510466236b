// What the transformations of a forward kernel's trace share.
#pragma once

#include "ir/rewriter.h"

namespace tegula::autodiff {

/// Copies operations as they are. Simplifying a trace could lose a tile's edges, as folding x * 0 would.
class TraceRewriter : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

 protected:
  void rewrite(const ir::Op& op) override;
  /// Elementwise, and not simplified.
  ir::Value plain(ir::Code code, const ir::Values& operands);
  ir::Value converted(ir::Value tile, DType dtype);
  ir::Value filled(ir::Value tile);
  /// How many tiles of this extent it takes to cover a size.
  ir::Value covering(ir::Value size, int64_t extent);
  /// Copies a grid's region into another grid. `start` takes the new indices, to which the old ones are mapped by then.
  void rewrite_grid_as(const ir::Op& op, const ir::Grid& grid, const std::function<void(const ir::Values&)>& start);
  /// Copies a loop with all its variables, and returns the new results. `initial` may end in further variables.
  /// `start` runs at the top of the body. It takes the further variables, and gives their next values.
  ir::Values copy_loop(const ir::Op& op, const ir::Values& initial,
                       const std::function<ir::Values(const ir::Values&)>& start);
  /// A scalar that the host knows, wherever the source computes it.
  ir::Value from_host(ir::Value value);
  /// A view of the argument's last axes, which have this shape, at these indices of the others.
  ir::Value slot_in(int argument, const ir::Values& indices, const ir::Type& type);
};

/// `values` and all that they are computed from, within regions too.
std::set<ir::Value> sources_of(const ir::Function& function, ir::Values values);
/// The grid's axes that have several indices, on which none of `values` depends.
Shape axes_ignored_by(const ir::Function& function, const ir::Values& values);

}  // namespace tegula::autodiff
