// Every shipped operation fits the shared memory of every chip. Only Tegula's own passes run here, and not NVRTC.
#include "runtime/chips.h"
#include "runtime/observers.h"
#include "shipped.h"
#include "testing.h"

namespace tegula {
namespace {

class EveryChip : public testing::TestWithParam<const char*> {
 protected:
  /// The passes refuse a kernel that does not fit, and an operation may then try another.
  static void expect_to_fit(const std::function<void()>& work) {
    ir::Target target = ir::Target::named(GetParam());
    runtime::AssumedTarget assumed(target);
    int kernels = 0;
    runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& /*call*/) {
      EXPECT_LE(passes::compile(program.masked(), target).tiles.schedule.shared_bytes, target.shared_bytes);
      ++kernels;
    });
    EXPECT_NO_THROW(work());
    EXPECT_GT(kernels, 0);
  }

  static std::vector<DType> floats() {
    if (!ir::Target::named(GetParam()).fp8) return {f16, bf16, f32, f64};
    return {e4m3, e5m2, f16, bf16, f32, f64};
  }
};

INSTANTIATE_TEST_SUITE_P(Of, EveryChip, testing::Values("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"),
                         [](const auto& info) { return info.param; });

TEST_P(EveryChip, HoldsAttentionAtEveryHeadSize) {
  for (DType dtype : {f16, bf16, f32, f64}) {
    // A head is padded to one of these sizes.
    for (int64_t head : {16, 32, 48, 64, 96, 128, 160, 192, 224, 256}) {
      SCOPED_TRACE(to_string(meta({head}, dtype)));
      Array many = meta({4, 16, 4096, head}, dtype), one = meta({1, 1, 1, head}, dtype);
      expect_to_fit([&] { ops::attention(many, many, many, {.causal = dtype != f16}); });
      Array keys = meta({1, 1, 65536, head}, dtype);
      if (head % 128 == 0) expect_to_fit([&] { ops::attention(one, keys, keys); });
    }
    // Heads that no vector divides, and heads of two sizes.
    for (auto [depth, width] : {std::pair{127, 127}, {255, 255}, {256, 16}, {16, 256}}) {
      Array q = meta({4, 16, 4096, depth}, dtype), v = meta({4, 16, 4096, width}, dtype);
      SCOPED_TRACE(to_string(q) + to_string(v));
      expect_to_fit([&] { ops::attention(q, q, v); });
    }
  }
}

TEST_P(EveryChip, HoldsTheGradientsOfTheWidestAttention) {
  for (DType dtype : {bf16, f32}) expect_to_fit([&] { call_attention_backward(dtype, 256, true); });
  bool has_room = ir::Target::named(GetParam()).shared_bytes > 200 << 10;
  expect_to_fit([&] { call_attention_backward(f64, has_room ? 256 : 128, true); });
}

TEST_P(EveryChip, HoldsMatmul) {
  std::vector<DType> types = floats();
  types.push_back(i8);
  for (DType dtype : types) {
    for (int64_t side : {4096, 4095}) {
      Array a = meta({side, side}, dtype);
      SCOPED_TRACE(to_string(a));
      expect_to_fit([&] { ops::matmul(a, a); });
      expect_to_fit([&] { ops::matmul(a, a.permute({1, 0}), {.tf32 = dtype == f32}); });
    }
  }
}

TEST_P(EveryChip, HoldsTheLongestRowsInEitherOrder) {
  std::vector<DType> types = floats();
  types.insert(types.end(), {i8, i16, i32, i64});
  for (DType dtype : types) {
    for (int64_t length : {8192, 16384, 131072}) {
      // A result in another order than its input may pass through shared memory whole.
      Array x = meta({64, length}, dtype), out = meta({length, 64}, dtype).permute({1, 0});
      SCOPED_TRACE(to_string(x));
      expect_to_fit([&] {
        ops::add(x, x, out);
        ops::transpose(x);
        ops::cumsum(x, out);
        if (!is_float(dtype)) return;
        ops::softmax(x, out);
        ops::layer_norm(x, {}, out);
      });
    }
  }
}

TEST_P(EveryChip, HoldsTheOtherKernelsAndTheGradients) {
  for (DType dtype : {f16, bf16, f32, f64}) {
    SCOPED_TRACE(to_string(dtype));
    expect_to_fit([&] { call_each_forward_kernel(dtype); });
    expect_to_fit([&] { call_each_backward_kernel(dtype); });
  }
}

}  // namespace
}  // namespace tegula
