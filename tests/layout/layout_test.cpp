#include "testing.h"

namespace tegula {
namespace {

std::string evaluated(const std::string& expression) { return to_string(Layout(expression)); }

TEST(Layout, TakesCoordinatesAtAnyDepth) {
  Layout layout({4, {2, 2}}, {2, {1, 8}});
  EXPECT_EQ(layout({1, {0, 1}}), 10);
  EXPECT_EQ(layout({1, 2}), 10);
  EXPECT_EQ(layout(9), 10);
  EXPECT_EQ(to_string(layout.coordinate(9)), "(1,(0,1))");
  EXPECT_EQ(layout.size(), 16);
  EXPECT_EQ(layout.cosize(), 16);
  EXPECT_EQ(layout.mode(1), Layout("(2,2):(1,8)"));
}

TEST(Layout, SlicesKeepTheModesUnderWildcards) {
  Layout layout("(4,(2,3)):(6,(3,1))");
  Tuple at{Tuple::wildcard(), {1, Tuple::wildcard()}};
  EXPECT_EQ(layout.slice(at), Layout("(4,3):(6,1)"));
  EXPECT_EQ(layout(at), 3);
  EXPECT_EQ(evaluated("slice((4,(2,3)):(6,(3,1)), (2,_))"), "((2,3)):((3,1))");
}

TEST(Layout, ASwizzleStaysOutsideSlicesAndTiles) {
  Layout swizzled("Sw<3,3,3> o (8,64):(64,1)"), row = swizzled.slice({5, Tuple::wildcard()});
  Layout tiled = zipped_divide(swizzled, Tiler(Tuple{2, 8}));
  for (int64_t column = 0; column < 64; ++column) {
    EXPECT_EQ(swizzled({5, column}), 5 * 64 + (column ^ 40));
    EXPECT_EQ(row(column), swizzled({5, column}));
    EXPECT_EQ(tiled({{1, column % 8}, {2, column / 8}}), swizzled({5, column}));
  }
}

TEST(Layout, ASwizzleIsItsOwnInverse) {
  for (Swizzle swizzle : {Swizzle(3, 3, 3), Swizzle(2, 0, 5), Swizzle(2, 1, -3)}) {
    for (int64_t offset = 0; offset < 1024; ++offset) EXPECT_EQ(swizzle(swizzle(offset)), offset);
  }
  EXPECT_EQ(Swizzle(2, 1, -3)(0b110), 0b110110);
}

TEST(LayoutText, ReadsWhatItPrints) {
  for (const char* text : {"8:1", "(8):(2)", "(4,(2,2)):(2,(-1,8))", "():()", "Sw<3,3,3> o 64 o (8,64):(64,1)"}) {
    EXPECT_EQ(evaluated(text), text);
  }
}

TEST(LayoutText, TakesOtherSpellings) {
  EXPECT_EQ(evaluated(" ( _4 , _8 ) : ( _8 , _1 ) "), "(4,8):(8,1)");
  EXPECT_EQ(evaluated("(4,(2,3),)"), "(4,(2,3)):(1,(4,8))");
  EXPECT_EQ(evaluated("composition(Swizzle<1,2,3>, 64:1)"), "Sw<1,2,3> o 0 o 64:1");
  EXPECT_EQ(evaluated("composition((6,2):(8,2), (4,3):(3,1))"), "((2,2),3):((24,2),8)");
  EXPECT_EQ(evaluated("composition((12,8):(1,12), <3:4,_>)"), "(3,8):(4,12)");
  EXPECT_EQ(evaluated("coalesce(tiled_divide((8,6), (4,3)))"), "(4,3,2,2):(1,8,4,24)");
}

TEST(LayoutText, IsRefusedWithTheReason) {
  for (const auto& [text, reason] :
       std::vector<std::pair<std::string, std::string>>{{"(4,8):(8", "expected ',' or ')' at character 9"},
                                                        {"(4,8):(8,1) x", "expected the end"},
                                                        {"", "expected an integer"},
                                                        {"(4,8):8", "not nested alike"},
                                                        {"(4,0):(1,4)", "extent below 1"},
                                                        {"99999999999999999999:1", "64-bit"},
                                                        {"(4294967296,4294967296)", "too large"},
                                                        {"invert(4:1)", "unknown layout function 'invert'"},
                                                        {"Sw<3,3,2> o 8:1", "fields overlap"},
                                                        {"composition((4,6):(1,8), 4:3)", "stride 3 neither divides"},
                                                        {"composition((4,6):(1,8), 6:1)", "does not split"},
                                                        {"composition((2,2):(1,8), (2,2):(1,1))", "overlap"},
                                                        {"zipped_divide(8:1, (2,2))", "the tiler has 2 modes"},
                                                        {"left_inverse((2,2):(1,1))", "no left inverse"},
                                                        {"complement((4,2):(1,2), 8)", "no complement"},
                                                        {std::string(100000, '('), "nest at most"}}) {
    EXPECT_TRUE(refuses([expression = text] { evaluated(expression); }, {reason}));
  }
}

}  // namespace
}  // namespace tegula
