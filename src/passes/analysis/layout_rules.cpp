#include "passes/analysis/layout_rules.h"

#include <bit>

#include "ir/movement.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A slice that starts at a multiple of `thread_span` leaves every element in its thread, and only selects registers.
std::optional<Distribution> across_slice(const Op& op, const Distribution& known, const Shape& wanted) {
  auto slice = op.as<Slice>();
  if (slice.start % known.thread_span(slice.axis) != 0) return std::nullopt;
  return known.resized(slice.axis, wanted[slice.axis]);
}

Distribution before_broadcast(Distribution distribution, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) distribution = distribution.collapsed(axis);
  }
  return distribution;
}

}  // namespace

Value linked_operand(const Op& op) { return op.code == Code::reduce ? op.as<Reduce>().tile : source_of(op); }

std::optional<Distribution> free_result(const Function& function, const Op& op, const Distribution& operand) {
  const Shape& shape = function.shape(op.result());
  switch (op.code) {
    case Code::convert: return operand;
    case Code::permute: return operand.permuted(op.as<Permute>().axes);
    case Code::reshape: return operand.reshaped(shape);
    case Code::slice: return across_slice(op, operand, shape);
    case Code::reduce: return operand.collapsed(op.as<Reduce>().axis);
    default: return std::nullopt;
  }
}

std::optional<Distribution> free_operand(const Function& function, const Op& op, const Distribution& result) {
  const Shape& shape = function.shape(linked_operand(op));
  switch (op.code) {
    case Code::convert: return result;
    case Code::permute: return result.permuted(inverse_permutation(op.as<Permute>().axes));
    case Code::reshape: return result.reshaped(shape);
    case Code::slice: return across_slice(op, result, shape);
    case Code::broadcast: return before_broadcast(result, shape);
    default: return std::nullopt;
  }
}

std::optional<Holder> flips_within_warp(const Pick& pick, const Distribution& layout) {
  if (pick.indices) return std::nullopt;
  Holder flips;
  for (Level level : all_levels) {
    int64_t weight = 1;
    for (const Digit& digit : layout.digits()[level]) {
      if (digit.axis == pick.axis) {
        if (!std::has_single_bit<uint64_t>(digit.extent * weight)) return std::nullopt;
        flips[level] += pick.flips / digit.stride % digit.extent * weight;
      }
      weight *= digit.extent;
    }
  }
  return flips[Level::warps] + flips[Level::blocks] == 0 ? std::optional(flips) : std::nullopt;
}

}  // namespace tegula::passes
