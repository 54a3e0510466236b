#include "ir/parser.h"

#include "ir/printer.h"
#include "testing.h"

namespace tegula::ir {
namespace {

TEST(Parser, ReadsNamesCommentsAndFieldsInAnyOrder) {
  Function function = parse(R"(kernel "two words" wide
    tensor strides="packed unit" dtype=f16  // A matrix.
    constant {
      %columns = size axis=1 argument=0 : i64
      %is_odd = bit_and %columns, 1 : i64
      print true format="\042%d\042\n" numbers=[%is_odd]
    })");
  EXPECT_EQ(to_string(function), R"(kernel "two words" wide
tensor dtype=f16 strides="packed unit"
constant
{
  %0 = size argument=0 axis=1 : i64
  %1 = bit_and %0, 1 : i64
  print true numbers=[%1] format="\042%d\042\n"
}
)");
  const Op& print = *function.body.ops.back();
  EXPECT_EQ(print.as<Print>().format, "\"%d\"\n");
  EXPECT_EQ(print.where.line, 6);
}

TEST(Parser, ReadsBackEveryKindOfConstant) {
  for (const char* constant : {"-9223372036854775808", "false", "i8(-128)", "u64(18446744073709551615)", "f32(-0)",
                               "f32(1e-45)", "f32(-inf)", "f64(0.1)", "f16(65504)", "f32(bits 9221120241336057857)"}) {
    std::string text = cat("kernel k\n{\n  print true numbers=[", constant, "]\n}\n");
    EXPECT_EQ(to_string(parse(text)), text);
  }
}

TEST(Parser, NamesTheLineAndTheCauseOfAMistakeInAnOperation) {
  const std::vector<std::pair<const char*, const char*>> mistakes{
      {"%y = frobnicate %x : i64", "'frobnicate' is no operation"},
      {"%y = negate %z : i64", "%z is not defined"},
      {"%x = negate %x : i64", "%x is defined twice"},
      {"%y = add %x : i64", "the operand 'b' is missing"},
      {"%y = negate %x, %x : i64", "expected ':', not ','"},
      {"%y = negate %x", "the type of %y is missing"},
      {"%y, %z = negate %x : i64", "the type of %z is missing"},
      {"%y = negate %x : int", "'int' is no element type"},
      {"%y = negate %x axis=0 : i64", "there is no field 'axis' here"},
      {"%y = negate f32(one) : f32", "'one' is no f32"},
      {"%y = negate f32(1e999) : f32", "'1e999' is no f32"},
      {"%y = negate u64(18446744073709551616) : u64", "'18446744073709551616' is no u64"},
      {"%y = negate 1.5 : f32", "expected an integer, not '1.5'"},
      {"%y = negate %x : i64 in [3]", "a range is [min, max]"},
      {"%y = iota : i64[32] <threads 32:1@0>", "'threads' is no level"},
      {"%y = iota : i64[32] <lanes 32:(1@0,2@0)>", "a layout has more steps than extents"},
      {"%y = iota : i64[32] <lanes (16,2):1@0>", "a layout has fewer steps than extents"},
      {"%y = iota : i64[32] <lanes 32:1@1>", "this layout does not fit its tile"},
      {"%y = iota : i64[64] <lanes 32:1@0>", "this layout does not fit its tile"},
      {"commit queue=loads", "'loads' is no queue"},
      {"cluster_arrive releases=1", "'1' is no truth value"},
      {"expect true message=oops", "expected a quoted string, not oops"},
      {R"(expect true message="\t")", "a backslash takes n or three octal digits"},
      {"loop 0, 4 (i: i64) {}", "a value's name starts with %, unlike 'i'"},
      {"}}", "unexpected '}' after the function"},
  };
  for (auto [line, cause] : mistakes) {
    std::string text = cat("kernel k {\n%x = thread_index : i64\n", line, "\nbarrier\n}");
    EXPECT_TRUE(refuses([&] { parse(text); }, {cat("ir:3: ", cause)})) << line;
  }
}

TEST(Parser, NamesTheLineAndTheCauseOfAMistakeInTheHeader) {
  EXPECT_TRUE(refuses([] { parse("function k {}"); }, {"ir:1: expected 'kernel', not 'function'"}));
  EXPECT_TRUE(refuses([] { parse("kernel k\ntensor strides=\"dense\"\n{}"); },
                      {"ir:2: a stride is one of any, zero, unit, packed, not dense"}));
  EXPECT_TRUE(refuses([] { parse("kernel k\ntensor strides=\"any any any any any any any any any\"\n{}"); },
                      {"ir:2: a tensor has at most 8 axes"}));
}

TEST(Parser, RefusesATextThatIsCutShortAnywhere) {
  std::string text = R"(kernel k
    scalar dtype=f32
    warps=1 {
      %x = scalar argument=0 : f32
      %sum = loop 0, 4 initial=[%x] : f32[32] <lanes 32:1@0> (%i: i64, %before: f32) {
        expect true message="a\012b"
        yield f32(0.5)
      }
    })";
  parse(text);
  for (size_t length = 0; length < text.size(); ++length)
    EXPECT_TRUE(refuses([&] { parse(text.substr(0, length)); }, {"ir:"})) << text.substr(0, length);
}

}  // namespace
}  // namespace tegula::ir
