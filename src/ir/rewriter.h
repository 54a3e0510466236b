// The frame of a pass that builds a new function from an old one, operation by operation.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

class Rewriter {
 public:
  explicit Rewriter(const Function& source);
  virtual ~Rewriter() = default;
  /// The new function, without what nothing uses.
  Function run();

 protected:
  /// By default, copies `op` through the simplifying builder.
  virtual void rewrite(const Op& op);
  /// Appends `data` in place of `op`, which has no regions, with results of the same types.
  void replace(const Op& op, OpData data);
  /// Rewrites the operations of `region` into the builder's current region.
  void rewrite_ops(const Region& region);

  Value mapped(Value value) const { return map_[value.id]; }
  Values mapped(const Values& values) const;
  OpData mapped(const Op& op) const { return op.with(mapped(op.operands)); }
  void map(Value from, Value to) { map_[from.id] = to; }
  void map(const Values& from, const Values& to);

  const Function& source;
  Function output;
  Builder builder;

 private:
  void rewrite_once(const Op& op);
  void rewrite_loop(const Op& op);
  void rewrite_branch(const Op& op);

  Values map_;
};

}  // namespace tegula::ir
