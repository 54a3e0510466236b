#include "ir/grid_indices.h"

#include <algorithm>

namespace tegula::ir {

Value tightened(Function& function, Value value, int64_t min, int64_t max) {
  KnownRange& range = function[value].range;
  if (range.max < min) return value;
  range.min = std::max(range.min, min);
  range.max = std::min(range.max, max);
  return value;
}

std::pair<Value, Value> divide_by_extent(Builder& builder, Value number, Value extent, int axis, bool is_declared) {
  Function& function = builder.function;
  if (function.signature.wide || function.constant(extent) || !is_declared) {
    return {builder.apply(Code::divide, {number, extent}), builder.apply(Code::remainder, {number, extent})};
  }
  Value multiplier = builder.cast(builder.make(GridReciprocal{axis}, {u32}), i64);
  Value shift = builder.make(GridReciprocal{.axis = axis, .is_shift = true}, {i64});
  Value quotient = builder.apply(Code::shift_right, {builder.multiply(number, multiplier), shift});
  tightened(function, quotient, 0, function.range(number).max);
  return {quotient, builder.apply(Code::subtract, {number, builder.multiply(quotient, extent)})};
}

}  // namespace tegula::ir
