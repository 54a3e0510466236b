#include "passes/grid_indices.h"

#include <algorithm>

namespace tegula::passes {

using namespace ir;

Value tightened(Function& function, Value value, int64_t min, int64_t max) {
  Facts& facts = function[value].facts;
  if (facts.max < min) return value;
  facts.min = std::max(facts.min, min);
  facts.max = std::min(facts.max, max);
  return value;
}

std::pair<Value, Value> divide_by_extent(Builder& builder, Value number, Value extent, int64_t axis, bool is_declared) {
  Function& function = builder.function;
  if (function.signature.wide || function.constant(extent) || !is_declared) {
    return {builder.apply(Code::divide, {number, extent}), builder.apply(Code::remainder, {number, extent})};
  }
  Value multiplier = builder.cast(builder.make(Code::grid_reciprocal, {u32}, {}, {axis, 0}), i64);
  Value shift = builder.make(Code::grid_reciprocal, {i64}, {}, {axis, 1});
  Value quotient = builder.apply(Code::shift_right, {builder.multiply(number, multiplier), shift});
  tightened(function, quotient, 0, function.facts(number).max);
  return {quotient, builder.apply(Code::subtract, {number, builder.multiply(quotient, extent)})};
}

}  // namespace tegula::passes
