// What holds throughout a recomputable tile, as scalars that are worked out at run time.
#pragma once

#include <map>

#include "ir/builder.h"

namespace tegula::ir {

class TileBounds {
 public:
  explicit TileBounds(Builder& builder) : builder_(builder), function_(builder.function) {}

  /// A scalar that is true only if every element of `mask` is `wanted`. It is the constant false if there is no
  /// telling.
  Value is_everywhere(Value mask, bool wanted);

 private:
  /// No element of `tile` lies beyond it. Null if there is no telling.
  Value bound(Value tile, bool is_upper);
  Value derived_bound(const Op& op, bool is_upper);
  Value derived_test(const Op& op, bool wanted);

  Builder& builder_;
  const Function& function_;
  std::map<std::pair<Value, bool>, Value> known_;
};

}  // namespace tegula::ir
