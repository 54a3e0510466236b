// The recorder as another front end would use it: with no Tile, and no tracking of C++'s variables.
#include "language/recorder.h"

#include "cpu/interpreter.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "testing.h"

namespace tegula {
namespace {

/// Its kernel takes a row of i64 to write, and an i64.
class Recording : public testing::Test {
 protected:
  using Code = ir::Code;
  using Value = ir::Value;

  static ir::Signature signature() {
    using Kind = ir::ArgumentTraits::Kind;
    return {{{.kind = Kind::tensor, .dtype = i64, .rank = 1, .alignment = 8}, {.kind = Kind::scalar, .dtype = i64}}};
  }

  Value apply(Code code, Value a, int64_t b) { return recorder.apply(code, {a, recorder.integer(b)}); }

  /// Ends the kernel by storing `results`.
  ir::Function finish(const ir::Values& results) {
    ir::View view = recorder.tensor_argument(0).view;
    view.axes.clear();
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      view.coordinates = {recorder.integer(i)};
      recorder.append(ir::StoreView{recorder.emit({Code::element, view}, {i64, {}, ir::Space::view}), results[i]});
    }
    ir::Function function = recorder.finish();
    verify(function, ir::Dialect::traced);
    return function;
  }

  static Integers run(const ir::Function& function, int64_t argument, int64_t results) {
    Integers row(results);
    ir::ArgumentValue tensor{.number = {},
                             .data = reinterpret_cast<char*>(row.data()),
                             .element_bytes = 8,
                             .rank = 1,
                             .sizes = {results},
                             .strides = {1},
                             .end = results};
    cpu::interpret(function, {.values = {tensor, {.number = {argument}}}, .grid_extents = {}, .blocks = 1});
    return row;
  }

  detail::Recorder recorder{"recorded", signature(), {{2}, {}}};
  Value number = recorder.scalar_argument(1), zero = recorder.integer(0), one = recorder.integer(1);
};

TEST_F(Recording, ALoopUpdatesItsCarriedValuesTogether) {
  recorder.begin_loop(zero, number, 1);
  Value low = recorder.carry(zero), high = recorder.carry(one);
  ir::Function fibonacci = finish(recorder.end_loop({{low, high}, {high, recorder.apply(Code::add, {low, high})}}));
  EXPECT_EQ(run(fibonacci, 10, 2), (Integers{55, 89}));
  EXPECT_EQ(run(fibonacci, 0, 2), (Integers{0, 1}));
}

TEST_F(Recording, ABranchGivesTheResultsOfTheSideThatRuns) {
  recorder.begin_branch(apply(Code::less, number, 0));
  Value negated = recorder.apply(Code::negate, {number});
  recorder.begin_otherwise();
  Value doubled = apply(Code::multiply, number, 2);
  ir::Function function = finish(recorder.end_branch({negated, one}, {doubled, zero}));
  EXPECT_EQ(run(function, -3, 2), (Integers{3, 1}));
  EXPECT_EQ(run(function, 4, 2), (Integers{8, 0}));
}

TEST_F(Recording, ABranchWithOneSideInALoop) {
  Value index = recorder.begin_loop(zero, number, 3), total = recorder.carry(zero);
  recorder.begin_branch(apply(Code::less, index, 7));
  Value next = recorder.end_branch({recorder.apply(Code::add, {total, index})}, {total}).front();
  ir::Function function = finish(recorder.end_loop({{total, next}}));
  EXPECT_TRUE(contains(to_string(function), R"(
  %1 = loop 0, %0 initial=[0] step=3 : i64 (%2: i64, %3: i64) {
    %4 = less %2, 7 : bool
    %5 = branch %4 : i64 {
      %6 = add %3, %2 : i64
      yield %6
    } else {
      yield %3
    }
    yield %5
  }
)"));
  EXPECT_EQ(run(function, 100, 1), Integers{9});
}

TEST_F(Recording, RefusesAValueThatEscapesItsLoop) {
  recorder.move_to(SourceLine("kernel.py", 3));
  Value index = recorder.begin_loop(zero, number, 1);
  recorder.end_loop({});
  recorder.move_to(SourceLine("kernel.py", 5));
  EXPECT_TRUE(refuses([&] { apply(Code::add, index, 1); }, {"kernel.py:5: ", "at kernel.py:3 and escapes it"}));
}

TEST_F(Recording, RefusesACarriedValueThatChangesType) {
  recorder.begin_loop(zero, number, 1);
  Value total = recorder.carry(zero), is_small = apply(Code::less, total, 3);
  EXPECT_TRUE(refuses([&] { recorder.end_loop({{total, is_small}}); }, {"was i64", "is assigned bool"}));
}

TEST_F(Recording, RefusesSidesOfDifferentTypes) {
  Value is_small = apply(Code::less, number, 3);
  recorder.begin_branch(is_small);
  EXPECT_TRUE(refuses([&] { recorder.end_branch({number}, {is_small}); }, {"gives i64, and the other bool"}));
}

TEST_F(Recording, RefusesOneSidesValueOnTheOther) {
  recorder.begin_branch(apply(Code::less, number, 3));
  Value doubled = apply(Code::multiply, number, 2);
  recorder.begin_otherwise();
  EXPECT_TRUE(refuses([&] { recorder.end_branch({doubled}, {doubled}); }, {"escapes"}));
}

}  // namespace
}  // namespace tegula
