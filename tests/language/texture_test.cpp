#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Textures);

using Filter = TextureOptions::Filter;
using Outside = TextureOptions::Outside;

/// `points` has a row for each axis.
void sample_at(Texture texture, Tensor points, Tensor out) {
  std::vector<Operand> coordinates;
  coordinates.reserve(texture.rank());
  for (int axis = 0; axis < texture.rank(); ++axis) coordinates.emplace_back(load(points[axis].tile({40}, {0})));
  Tile texels = sample(texture, coordinates);
  store(out.tile(texels.shape(), {0, 0}), texels);
}

Doubles sampled(const Array& texels, TextureOptions options, const Doubles& points) {
  int64_t rank = texels.rank() - 1, count = std::ssize(points) / rank;
  Array out = Array::zeros({count, texels.size(-1)}, f32, texels.device());
  Kernel{sample_at}(Texels(texels, options), Array::from(points, {rank, count}, f32, texels.device()), out);
  return values_of(out);
}

TEST_P(Textures, EachFilterAndEachRuleForTheOutside) {
  Array line = array({8, 16, 32, 64}, {4, 1});
  Doubles points{-0.375, 0, 0.3125, 1.125};
  EXPECT_EQ(sampled(line, {}, {-3, 0.5, 1.25, 3, 9}), (Doubles{8, 8, 14, 48, 64}));
  EXPECT_EQ(sampled(line, {Filter::nearest, Outside::zeros}, {-0.5, 0, 1.99, 3.5, 4}), (Doubles{0, 8, 16, 64, 0}));
  EXPECT_EQ(sampled(line, {Filter::linear, Outside::zeros, true}, points), (Doubles{0, 4, 14, 0}));
  EXPECT_EQ(sampled(line, {Filter::linear, Outside::wrap, true}, points), (Doubles{32, 36, 14, 8}));
  EXPECT_EQ(sampled(line, {Filter::linear, Outside::mirror, true}, points), (Doubles{16, 8, 14, 64}));
}

TEST_P(Textures, TakeAxesInTheArraysOrderWithAnyStrides) {
  EXPECT_EQ(sampled(counting({3, 5, 2}, f16), {}, {1.5, 2, 3.5, 0.75}), (Doubles{16, 17, 15.5, 16.5}));
  EXPECT_EQ(sampled(counting({4, 3, 2, 1}).permute({2, 1, 0, 3}), {}, {1, 2.5, 2}), Doubles{13.5});
  EXPECT_EQ(sampled(array({0, 255, 255, 0}, {1, 4}, u8), {}, {0.5}), (Doubles{0, 1, 1, 0}));
}

TEST_P(Textures, AreCopiesAndWorkInThreads) {
  Array texels = counting({32, 1}), out = filled(0, {32});
  Texels texture(texels);
  Kernel([](Tensor x) { store(whole(x), -1); })(texels);
  Kernel([](Texture texture, Tensor out) {
    grid({1}, {.threads = 32});
    for (Thread t : threads()) out(t.index()) = sample(texture, {texture.size(0) - t.index() - 0.5})[0];
  })(texture, out);
  for (int t = 0; t < 32; ++t) EXPECT_EQ(values_of(out)[t], 31 - t);
}

TEGULA_SUITE_ON(TextureUnit, Device::sim(), Device::cuda());

Doubles times(double factor, Doubles values) {
  for (double& value : values) value = std::round(value * factor * 64) / 64;
  return values;
}

// The expected values in these two tests were recorded on an H100.
TEST_P(TextureUnit, SharesOut256PartsAmongEightCorners) {
  Doubles points{0.54097354, 1.043625,   1.2296555, 1.0414612, 0.52831966, 1.1471895, 0.7697867, 1.2294966, 0.53358555,
                 1.363179,   0.92268723, 1.1706244, 1.1369617, 1.1066358,  1.3574042, 0.6756556, 0.7997119, 0.62428325};
  std::vector<Doubles> weights{{65, 12, 10, 13, 101, 26}, {115, 19, 57, 3, 43, 4}, {24, 34, 0, 83, 73, 53},
                               {42, 52, 2, 18, 32, 7},    {3, 15, 26, 16, 3, 48},  {4, 23, 154, 3, 1, 7},
                               {1, 40, 1, 99, 2, 97},     {2, 61, 6, 21, 1, 14}};
  for (int corner = 0; corner < 8; ++corner) {
    Doubles texels(8);
    texels[corner] = 256;
    EXPECT_EQ(sampled(array(texels, {2, 2, 2, 1}), {}, points), weights[corner]) << corner;
  }
}

TEST_P(TextureUnit, GivesNarrowTexelsAResultOf16Bits) {
  Array bytes = array({62, 32, 88, 234, 206, 63}, {6, 1}, u8),
        halves = array({-0.1467, -0.0633, -0.5366, -0.6675, -0.368, -0.298}, {6, 1}, f16);
  EXPECT_EQ(times(65535, sampled(bytes, {Filter::linear, Outside::wrap, true},
                                 {NAN, INFINITY, 1.0059228, 1.6206656, -0.7959271, 0.44044802})),
            (Doubles{16063, 16063, 16053, 58536, 10362, 28039}));
  EXPECT_EQ(times(16384, sampled(halves, {Filter::linear, Outside::mirror, true},
                                 {NAN, INFINITY, 0.6938988, -0.38067618, -0.42362067, -0.50846213})),
            (Doubles{-2404, -2404, -7676, -7124, -8888, -9976}));
}

TEST(TextureMistakes, AreRefused) {
  EXPECT_TRUE(refuses([] { Texels texels(meta({8, 3})); }, {"1, 2 or 4 channels", "f32[8,3]"}));
  EXPECT_TRUE(refuses([] { Texels texels(meta({8, 1}, i32)); }, {"f32, f16 or u8"}));
  EXPECT_TRUE(refuses([] { Texels texels(meta({8, 1}), {.outside = Outside::wrap}); }, {"normalised"}));
  EXPECT_TRUE(refuses([] { Kernel{sample_at}(meta({8, 1}), meta({1, 8}), meta({8, 1})); }, {"must be Texels"}));
}

TEST(TextureCode, ReadsAllChannelsInOneInstruction) {
  Report report = Kernel{sample_at}.explain(Texels(meta({8, 8, 8, 4})), meta({3, 40}), meta({40, 4}));
  EXPECT_EQ(count_of(report.ptx(), "tex.3d"), 1);
  EXPECT_TRUE(compiles_cleanly(report));
}

}  // namespace
}  // namespace tegula
