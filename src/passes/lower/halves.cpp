// Narrow elements, two to an instruction.
#include "passes/lower/lowering.h"
#include "support/numbers.h"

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

/// A byte as a u32, in the region that has the byte. NVRTC would sink the cast into a branch, where it costs an
/// instruction, while beside the load it costs none.
Value widened_at_once(Builder& builder, Value byte) {
  Value word = builder.define_hoisted({Code::cast, Cast{byte}}, {u32}, 0);
  return builder.define_hoisted(RegisterFence{word}, {u32}, 0);
}

/// Unsigned integers of at most 16 bits, as the two halves of a u32. Masks and constants are applied to both at once,
/// which is most of the work of decoding packed weights. Only the bits in `needed` must be right.
Value in_one_word(Builder& builder, Value low, Value high, int64_t needed) {
  const Function& function = builder.function;
  auto word = [&](int64_t bits) { return builder.constant(u32, {bits}); };
  const Op *a = function[low].definition, *b = function[high].definition;
  bool are_alike = a != nullptr && b != nullptr && a->code == b->code;
  if (are_alike && a->code == Code::cast) {
    Value x = a->as<Cast>().x, y = b->as<Cast>().x;
    if (function.dtype(x) == u8 && function.dtype(y) == u8) return in_one_word(builder, x, y, needed);
  }
  std::optional<Number> first, second;
  if (are_alike && has_form<Binary>(a->code))
    std::tie(first, second) = std::pair(function.constant(a->as<Binary>().b), function.constant(b->as<Binary>().b));
  if (first && second) {
    Value x = a->as<Binary>().a, y = b->as<Binary>().a;
    int64_t both = first->bits | second->bits << 16;
    if (a->code == Code::bit_and || a->code == Code::bit_or || a->code == Code::bit_xor)
      return builder.apply(a->code,
                           {in_one_word(builder, x, y, a->code == Code::bit_and ? needed & both : needed), word(both)});
    // A product that fits in 16 bits cannot carry into the upper half.
    bool is_small = std::max(function.range(x).max, function.range(y).max) * first->bits <= UINT16_MAX;
    if (a->code == Code::multiply && first == second && is_small)
      return builder.multiply(in_one_word(builder, x, y, UINT32_MAX), word(first->bits));
    // Two fields of one byte: a multiplication puts a second copy of it where the upper field is wanted. That copy's
    // low bits land in the lower half, so they must not be needed there.
    int64_t gap = second->bits - first->bits;
    bool are_fields = a->code == Code::shift_right && x == y && function.dtype(x) == u8 && gap > 0 && second->bits < 8;
    if (are_fields && (needed & 0xffff) >> (16 - second->bits) == 0) {
      Value spread = builder.multiply(widened_at_once(builder, x), word(1 + (int64_t{1} << (16 - gap))));
      return first->bits == 0 ? spread : builder.apply(Code::shift_right, {spread, word(first->bits)});
    }
  }
  return builder.apply(Code::bit_or,
                       {builder.cast(low, u32), builder.apply(Code::shift_left, {builder.cast(high, u32), word(16)})});
}

/// Two 16-bit floats in one register.
Value pair_of(Builder& builder, Value low, Value high) {
  const Function& function = builder.function;
  auto first = function.match<Cast>(low, Code::bitcast), second = function.match<Cast>(high, Code::bitcast);
  if (!first || !second || function.dtype(first->x) != u16 || function.dtype(second->x) != u16)
    return builder.pack({low, high});
  return builder.intern({Code::bitcast, Cast{in_one_word(builder, first->x, second->x, UINT32_MAX)}},
                        {function.dtype(low), {2}});
}

/// The operands of two binary operations on f32, as two pairs. Empty unless all four are 16-bit floats at heart.
Values narrow_operands(Builder& builder, const Op& first, const Op& second, DType dtype) {
  Values operands;
  for (size_t i = 0; i < 2; ++i) {
    Value low = narrow_source(builder, first.operands[i], dtype),
          high = narrow_source(builder, second.operands[i], dtype);
    if (!low || !high) return {};
    operands.push_back(pair_of(builder, low, high));
  }
  return operands;
}

Value rounded_pair(Builder& builder, Value first, Value second, DType dtype) {
  Value low = narrow_source(builder, first, dtype), high = narrow_source(builder, second, dtype);
  return low && high ? builder.pack({low, high}) : builder.make(RoundPair{first, second}, {dtype, {2}});
}

/// Where 16-bit floats are compared, as in the gradient of a ReLU, rounds first and then selects both halves at once.
Value packed_select(Lowering& lowering, const Select& first, const Select& second, DType dtype) {
  const Op *a = lowering.output[first.condition].definition, *b = lowering.output[second.condition].definition;
  if (a == nullptr || b == nullptr || a->code != b->code || !is_comparison(a->code) ||
      lowering.output.dtype(a->as<Binary>().a) != f32 || lowering.output.dtype(b->as<Binary>().a) != f32 ||
      (dtype == bf16 && !lowering.target.packed_bf16))
    return {};
  Values compared = narrow_operands(lowering.builder, *a, *b, dtype);
  if (compared.empty()) return {};
  Value then = rounded_pair(lowering.builder, first.then, second.then, dtype);
  Value otherwise = rounded_pair(lowering.builder, first.otherwise, second.otherwise, dtype);
  return lowering.builder.make(SelectPair{compared[0], compared[1], then, otherwise, a->code}, {dtype, {2}});
}

/// Computes two f32 results and their rounding as one packed 16-bit operation, or returns null. Only for operations
/// where that gives exactly the same bits.
Value packed_arithmetic(Lowering& lowering, Value first, Value second, DType dtype) {
  const Op *a = lowering.output[first].definition, *b = lowering.output[second].definition;
  if (a == nullptr || b == nullptr || a->code != b->code) return {};
  if (a->code == Code::select) return packed_select(lowering, a->as<Select>(), b->as<Select>(), dtype);
  bool rounds = a->code == Code::add || a->code == Code::subtract || a->code == Code::multiply;
  if (rounds ? dtype == bf16 && !lowering.target.packed_bf16 : a->code != Code::min && a->code != Code::max) return {};
  Builder& builder = lowering.builder;
  if (Values operands = narrow_operands(builder, *a, *b, dtype); !operands.empty())
    return builder.apply(a->code, operands);
  // Rounding keeps the order, so a bound that is a 16-bit float already, such as a ReLU's 0, can be applied after it.
  Value low = rounds ? Value{} : narrow_source(builder, a->as<Binary>().b, dtype);
  Value high = low ? narrow_source(builder, b->as<Binary>().b, dtype) : Value{};
  if (!high) return {};
  return builder.apply(
      a->code, {rounded_pair(builder, a->as<Binary>().a, b->as<Binary>().a, dtype), pair_of(builder, low, high)});
}

}  // namespace

Values widen_in_pairs(Builder& builder, const Values& values) {
  Values widened;
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    // f16 holds every 8-bit float exactly. The cast is not simplified, which would send it through f32 again.
    Value pair = builder.intern({Code::cast, Cast{builder.pack({values[i], values[i + 1]})}}, {f16, {2}});
    for (int half = 0; half < 2; ++half) widened.push_back(builder.cast(builder.extract(pair, half), f32));
  }
  if (values.size() % 2 != 0) widened.push_back(builder.cast(values.back(), f32));
  return widened;
}

Values select_in_pairs(Builder& builder, const Values& conditions, const Values& then, const Values& otherwise) {
  auto is_packed = [&](Value half) { return builder.function.defined_by(half, Code::extract) != nullptr; };
  Values chosen;
  while (chosen.size() < conditions.size()) {
    size_t i = chosen.size();
    if (i % 2 != 0 || i + 1 == conditions.size() || conditions[i] != conditions[i + 1] ||
        !(is_packed(then[i]) || is_packed(otherwise[i]))) {
      chosen.push_back(builder.select(conditions[i], then[i], otherwise[i]));
      continue;
    }
    Value pair = builder.select(conditions[i], builder.pack({then[i], then[i + 1]}),
                                builder.pack({otherwise[i], otherwise[i + 1]}));
    chosen.insert(chosen.end(), {builder.extract(pair, 0), builder.extract(pair, 1)});
  }
  return chosen;
}

Values round_in_pairs(Lowering& lowering, const Values& values, DType dtype) {
  Builder& builder = lowering.builder;
  Values rounded;
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    Value pair = packed_arithmetic(lowering, values[i], values[i + 1], dtype);
    if (!pair) pair = rounded_pair(builder, values[i], values[i + 1], dtype);
    rounded.insert(rounded.end(), {builder.extract(pair, 0), builder.extract(pair, 1)});
  }
  if (values.size() % 2 != 0) rounded.push_back(builder.cast(values.back(), dtype));
  return rounded;
}

}  // namespace tegula::passes
