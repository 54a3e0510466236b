#include "passes/lower/lowering.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// `value` as a 16-bit float, if it was widened from one or is a constant that one holds exactly. Otherwise null.
Value narrow_source(Builder& builder, Value value, DType dtype) {
  const Function& function = builder.function;
  if (auto number = function.constant(value)) {
    return convert(*number, f32, dtype) == *number ? builder.constant(dtype, *number) : Value{};
  }
  auto widening = function.match<Cast>(value, Code::cast);
  return widening && function.dtype(widening->x) == dtype ? widening->x : Value{};
}

/// Computes two f32 results and their rounding as one packed 16-bit operation, or returns null. Only for operations
/// where that gives exactly the same bits.
Value packed_arithmetic(Lowering& lowering, Value first, Value second, DType dtype) {
  const Op *a = lowering.output[first].definition, *b = lowering.output[second].definition;
  if (a == nullptr || b == nullptr || a->code != b->code) return {};
  bool rounds = a->code == Code::add || a->code == Code::subtract || a->code == Code::multiply;
  if (rounds ? dtype == bf16 && !lowering.target.packed_bf16 : a->code != Code::min && a->code != Code::max) return {};
  Values operands;
  for (size_t i = 0; i < 2; ++i) {
    Values pair{narrow_source(lowering.builder, a->operands[i], dtype),
                narrow_source(lowering.builder, b->operands[i], dtype)};
    if (!pair[0] || !pair[1]) return {};
    operands.push_back(lowering.builder.pack(pair));
  }
  return lowering.builder.apply(a->code, operands);
}

}  // namespace

Values round_in_pairs(Lowering& lowering, const Values& values, DType dtype) {
  Builder& builder = lowering.builder;
  Values rounded;
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    Value pair = packed_arithmetic(lowering, values[i], values[i + 1], dtype);
    if (!pair) pair = builder.make(RoundPair{values[i], values[i + 1]}, {dtype, {2}});
    rounded.insert(rounded.end(), {builder.extract(pair, 0), builder.extract(pair, 1)});
  }
  if (values.size() % 2 != 0) rounded.push_back(builder.cast(values.back(), dtype));
  return rounded;
}

}  // namespace tegula::passes
