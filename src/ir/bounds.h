// Run-time scalars that bound all the elements of a recomputable tile, or test them all at once.
#pragma once

#include <map>

#include "ir/builder.h"

namespace tegula::ir {

class TileBounds {
 public:
  explicit TileBounds(Builder& builder) : builder_(builder), function_(builder.function) {}

  /// A scalar that is true only if every element of `mask` is `wanted`. It is the constant false if no test can be
  /// derived.
  Value is_everywhere(Value mask, bool wanted);

 private:
  /// A scalar upper or lower bound on the elements of `tile`. Null if none can be derived.
  Value bound(Value tile, bool is_upper);
  Value derived_bound(const Op& op, bool is_upper);
  Value derived_test(const Op& op, bool wanted);

  Builder& builder_;
  const Function& function_;
  std::map<std::pair<Value, bool>, Value> known_;
};

}  // namespace tegula::ir
