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

  /// Makes the bounds and tests hold for every value of the scalar `index`, from its own up to `last`.
  void let_vary(Value index, Value last);

  /// Whether `value` follows from an index that was let vary.
  bool varies(Value value);

 private:
  bool is_one_number(Value value) { return function_.shape(value).empty() && !varies(value); }
  /// A scalar upper or lower bound on the elements of `tile`. Null if none can be derived.
  Value bound(Value tile, bool is_upper);
  Value derived_bound(const Op& op, bool is_upper);
  Value derived_test(const Op& op, bool wanted);

  Builder& builder_;
  const Function& function_;
  std::map<std::pair<Value, bool>, Value> known_;
  std::map<Value, bool> varies_;
};

}  // namespace tegula::ir
