#include "passes/infer/rules.h"

#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A slice that starts where the threads' pattern repeats just picks registers.
std::optional<Distribution> across_slice(const Op& op, const Distribution& known, const Shape& wanted) {
  if (op.attributes[1] % known.thread_span(op.axis()) != 0) return std::nullopt;
  return known.resized(op.axis(), wanted[op.axis()]);
}

Distribution before_broadcast(Distribution distribution, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) distribution = distribution.collapsed(axis);
  }
  return distribution;
}

}  // namespace

std::optional<Distribution> free_result(const Function& function, const Op& op, const Distribution& operand) {
  const Shape& shape = function.shape(op.result());
  switch (op.code) {
    case Code::convert: return operand;
    case Code::permute: return operand.permuted(op.attributes);
    case Code::reshape: return operand.reshaped(shape);
    case Code::slice: return across_slice(op, operand, shape);
    case Code::reduce: return operand.collapsed(op.axis());
    default: return std::nullopt;
  }
}

std::optional<Distribution> free_operand(const Function& function, const Op& op, const Distribution& result) {
  const Shape& shape = function.shape(op.operands[0]);
  switch (op.code) {
    case Code::convert: return result;
    case Code::permute: return result.permuted(inverse_permutation(op.attributes));
    case Code::reshape: return result.reshaped(shape);
    case Code::slice: return across_slice(op, result, shape);
    case Code::broadcast: return before_broadcast(result, shape);
    default: return std::nullopt;
  }
}

}  // namespace tegula::passes
