#include <cmath>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Unpacking);

void integers(Tensor bytes, Tensor out, int zero) {
  store(whole(out), unpack_int4(load(whole(bytes)), out.dtype(), zero));
}

TEST_P(Unpacking, EveryByteOfIntegers) {
  for (DType dtype : {bf16, f16, f32, i8}) {
    for (auto [bytes, first, zero] : {std::tuple{u8, 0, 8}, {u8, 0, 0}, {i8, -128, 0}}) {
      Array out = filled(0, {2, 256}, dtype);
      Kernel{integers}(counting({2, 128}, bytes, first), out, zero);
      Doubles expected;
      for (int byte = first; byte < first + 256; ++byte) {
        for (int nibble : {byte & 15, byte >> 4 & 15})
          expected.push_back(nibble - (bytes == i8 && nibble >= 8 ? 16 : zero));
      }
      EXPECT_EQ(values_of(out), expected) << to_string(dtype) << " from " << to_string(bytes);
    }
  }
}

void floats(Tensor bytes, Tensor scales, Tensor out) {
  store(whole(out), unpack_e2m1(load(whole(bytes)), load(whole(scales))));
}

TEST_P(Unpacking, EveryByteOfFloatsWithItsScale) {
  const Doubles magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6}, exponents{127, 0, 130, 255, 250, 100, 1, 126};
  Array out = filled(0, {2, 256}, bf16);
  Kernel{floats}(counting({2, 128}, u8), array(exponents, {2, 4}, u8), out);
  Doubles results = values_of(out);
  for (int i = 0; i < 512; ++i) {
    int nibble = i / 2 >> 4 * (i % 2) & 15;
    double exact = (nibble >= 8 ? -1 : 1) * magnitudes[nibble % 8] * std::exp2(exponents[i / 64] - 127);
    ASSERT_TRUE(exponents[i / 64] == 255 ? std::isnan(results[i]) : results[i] == exact) << i << ": " << results[i];
  }
}

TEST(UnpackingCode, WorksOnPairsWithNoConversion) {
  Array bytes = meta({32, 64}, u8), out = meta({32, 128}, bf16);
  for (const std::string& cuda :
       {Kernel{integers}.explain(bytes, out, 8).cuda(), Kernel{integers}.explain(meta({32, 64}, i8), out, 0).cuda(),
        Kernel{floats}.explain(bytes, meta({32, 4}, u8), out).cuda()}) {
    EXPECT_TRUE(contains(cuda, "bf16x2"));
    EXPECT_EQ(count_of(cuda, "cvt."), 0);
  }
}

}  // namespace
}  // namespace tegula
