#include "ir/builder.h"

#include <cmath>
#include <random>

#include "ir/printer.h"
#include "ir/ranges.h"
#include "ir/verifier.h"
#include "support/numbers.h"
#include "testing.h"

namespace tegula::ir {
namespace {

class Building : public testing::Test {
 protected:
  Building() { function.body.warps = 4; }
  Value thread() { return builder.index(Code::thread_index); }
  Value affine(int64_t factor, int64_t offset) {
    return builder.apply(Code::add, builder.apply(Code::multiply, thread(), factor), offset);
  }

  /// `value` in one thread, operation by operation.
  int64_t run(Value value, int64_t thread_index) const {
    const Op& op = *function[value].definition;
    if (op.operands.empty()) return op.code == Code::constant ? op.as<Constant>().bits : thread_index;
    std::array<Number, 3> operands{};
    for (size_t i = 0; i < op.operands.size(); ++i) operands[i] = {run(op.operands[i], thread_index)};
    return evaluate(op.code, function.dtype(op.operands.back()), function.dtype(value), operands[0], operands[1],
                    operands[2])
        .bits;
  }

  /// The same random expression, as it is written and as the builder simplifies it.
  std::pair<Value, Value> expression(DType dtype, int depth) {
    constexpr std::array codes{Code::add,       Code::add,     Code::subtract, Code::multiply,   Code::divide,
                               Code::remainder, Code::bit_and, Code::bit_xor,  Code::shift_left, Code::shift_right,
                               Code::min,       Code::max,     Code::less,     Code::less_equal, Code::equal};
    constexpr std::array<int64_t, 14> constants{0, 1, 2, 3, 4, 7, 8, 24, 64, 100, -1, -8, INT32_MAX, INT64_MIN};
    if (depth == 0) {
      Value leaf = builder.cast(
          engine() % 2 == 0 ? builder.integer(constants[engine() % constants.size()]) : affine(1 << engine() % 4, 0),
          dtype);
      return {leaf, leaf};
    }
    Code code = codes[engine() % codes.size()];
    DType inner = engine() % 6 == 0 ? i32 : dtype;
    auto [a, simple_a] = expression(inner, depth - 1);
    auto [b, simple_b] = expression(inner, engine() % 3 == 0 ? depth - 1 : 0);
    Value written = builder.define({code, Binary{a, b}}, elementwise_type(function, code, {a, b}));
    return {builder.define({Code::cast, Cast{written}}, {dtype}),
            builder.cast(builder.apply(code, {simple_a, simple_b}), dtype)};
  }

  Function function{"test", {}};
  Builder builder{function, function.body};
  std::mt19937 engine{1};
};

TEST_F(Building, SimplifyingChangesNoValueAndFactsHold) {
  for (int round = 0; round < 6000; ++round) {
    auto [written, simplified] = expression(std::array{i64, i64, i32, i8, u16}[round % 5], 1 + round % 4);
    const KnownRange& range = function.range(simplified);
    for (int64_t index : {0, 1, 2, 5, 31, 64, 127}) {
      int64_t value = run(written, index);
      ASSERT_EQ(run(simplified, index), value) << "round " << round;
      ASSERT_TRUE(value >= range.min && value <= range.max && (value & ~range.bits) == 0) << "round " << round;
    }
  }
}

TEST_F(Building, KeepsConstantsOutermost) {
  Value sum = builder.apply(Code::multiply, builder.add(affine(4, 1), affine(128, 2)), 2);
  EXPECT_EQ(split_offset(function, sum).offset, 6);
  EXPECT_EQ(divisor(function.range(split_offset(function, sum).base)), 8);
}

TEST_F(Building, KeepsNeighboursTogetherUnderAConstantSwizzle) {
  auto swizzled = [&](int64_t offset) { return builder.apply(Code::bit_xor, affine(8, offset), 24); };
  EXPECT_EQ(swizzled(5), builder.apply(Code::add, swizzled(0), 5));
}

TEST_F(Building, SharesAMaskWhereNoEdgeCanFall) {
  Value bound = builder.apply(Code::multiply, builder.argument({i64}), 4);
  auto inside = [&](int64_t offset) { return builder.apply(Code::less, {affine(4, offset), bound}); };
  EXPECT_EQ(inside(0), inside(3));
  EXPECT_NE(inside(0), inside(4));
}

TEST_F(Building, PrintsOneOperationALine) {
  builder.branch(builder.apply(Code::less, affine(2, 1), 9),
                 [&](bool taken) { return Values{taken ? thread() : builder.integer(5)}; });
  EXPECT_EQ(to_string(function), R"(kernel test
warps=4 {
  %0 = thread_index : i64
  %1 = multiply %0, 2 : i64
  %2 = add %1, 1 : i64
  %3 = less %2, 9 : bool
  %4 = branch %3 : i64 {
    yield %0
  } else {
    yield 5
  }
}
)");
}

TEST_F(Building, TheVerifierFindsAWrongType) {
  builder.define({Code::add, Binary{thread(), builder.constant(f32, {})}}, {f32});
  EXPECT_THROW(verify(function, Dialect::threads), std::logic_error);
}

TEST_F(Building, TheVerifierFindsAValueOutsideItsRegion) {
  Value inner;
  builder.branch(builder.apply(Code::less, thread(), 9), [&](bool /*taken*/) {
    inner = affine(3, 0);
    return Values{};
  });
  verify(function, Dialect::threads);
  builder.add(inner, inner);
  EXPECT_THROW(verify(function, Dialect::threads), std::logic_error);
}

TEST(HalfFloats, RoundTripAndRoundToEven) {
  for (DType dtype : {f16, bf16}) {
    for (uint16_t bits = 0; std::isfinite(float_from_narrow(bits + 1, dtype)); ++bits) {
      float low = float_from_narrow(bits, dtype), middle = low + (float_from_narrow(bits + 1, dtype) - low) / 2;
      ASSERT_EQ(narrow_from_float(-low, dtype), bits | 0x8000);
      ASSERT_EQ(narrow_from_float(middle, dtype), bits + bits % 2);
      ASSERT_EQ(narrow_from_float(std::nextafter(middle, INFINITY), dtype), bits + 1);
    }
  }
  EXPECT_EQ(float_from_narrow(0x7bff, f16), 65504);
  EXPECT_EQ(float_from_narrow(1, f16), 0x1p-24F);
  EXPECT_EQ(narrow_from_float(65520, f16), 0x7c00);
}

}  // namespace
}  // namespace tegula::ir
