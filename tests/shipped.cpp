#include "shipped.h"

#include "../ops/gradients.h"
#include "testing.h"

namespace tegula {

void call_each_forward_kernel(DType dtype) {
  auto x = [&](const Shape& shape) { return meta(shape, dtype); };
  ops::add(x({1 << 24}), x({1 << 24}));
  ops::transpose(x({8192, 8191}));
  for (int64_t features : {3, 256}) ops::trilinear(x({65536, 8, features}), x({65536, 3}));
  for (int64_t length : {4096, 50257, 1 << 20}) {
    ops::softmax(x({512, length}));
    ops::cumsum(x({512, length}));
    ops::rms_norm(x({512, length}), {x({length})});
    ops::layer_norm(x({512, length}), {x({length}), x({length})});
  }
  ops::grid_sample(x({1, 16, 64, 64, 64}), x({1, 1 << 20, 3}));
  for (ops::Interpolation mode : {ops::Interpolation::nearest, ops::Interpolation::cubic})
    ops::grid_sample(x({1, 16, 64, 64}), x({1, 65536, 2}), {.interpolation = mode});
  ops::cross_entropy(x({512, 50257}), meta({512}, i64));
  for (int64_t rows : {128, 4096}) ops::matmul(x({rows, 16384}), x({16384, 512}));
  for (int64_t queries : {1, 4096}) ops::attention(x({2, 8, queries, 128}), x({2, 8, 4096, 128}), x({2, 8, 4096, 128}));
}

void call_attention_backward(DType dtype, int64_t head, bool has_mask) {
  auto heads = [&] { return meta({2, 8, 4096, head}, dtype); };
  auto rows = [&] { return meta({2, 8, 4096}, ops::working_type(dtype)); };
  ops::AttentionOptions options;
  ops::AttentionResults results{heads(), rows(), {}};
  ops::AttentionGradients gradients{heads(), heads(), heads(), {}};
  if (has_mask) {
    options.mask = meta({1, 8, 4096, 4096}, dtype);
    gradients.dmask = meta({1, 8, 4096, 4096}, dtype);
    results.remainder = rows();
  }
  ops::attention_backward(heads(), heads(), heads(), options, results, heads(), {}, false, gradients, {});
}

void call_each_backward_kernel(DType dtype) {
  auto x = [&](const Shape& shape) { return meta(shape, dtype); };
  auto feats = [&] { return x({65536, 8, 16}); };
  auto points = [&] { return x({65536, 3}); };
  ops::sum_middle(x({4, 8192, 512}), x({4, 512}), {});
  // These reach the largest tiles of both the hand-written and the derived kernels.
  for (int64_t length : {dtype == f64 ? 4096 : 8192, 16384}) {
    auto rows = [&] { return x({8192, length}); };
    ops::softmax_backward(rows(), rows(), rows(), {});
    ops::softmax_second(rows(), rows(), rows(), false, rows(), rows(), {});
    ops::norm_backward(rows(), rows(), {x({length}), x({length})}, true, rows(), x({length}), x({length}), {});
    ops::norm_second(rows(), rows(), rows(), 1e-5, true, false, rows(), rows(), {});
  }
  call_attention_backward(dtype, 128, false);
  Array per_row = meta({512}, ops::working_type(dtype));
  ops::cross_entropy_backward(x({512, 50257}), meta({512}, i64), {}, per_row, per_row, x({512, 50257}), {});
  ops::trilinear_backward(feats(), points(), x({65536, 16}), feats(), points(), {});
  ops::trilinear_second(feats(), points(), x({65536, 16}), feats(), points(), feats(), points(), x({65536, 16}), {});
  auto image = [&] { return x({1, 64, 64, 64}).permute({0, 3, 1, 2}); };
  auto places = [&] { return x({1, 65536, 2}); };
  auto samples = [&] { return x({1, 64, 65536}); };
  ops::SampleOptions cubic{.interpolation = ops::Interpolation::cubic};
  for (bool repeatable : {false, true}) {
    ops::grid_sample_backward(x({1, 16, 64, 64}), places(), x({1, 16, 65536}), {}, repeatable, x({1, 16, 64, 64}),
                              places(), {});
    ops::grid_sample_backward(image(), places(), samples(), cubic, repeatable, image(), places(), {});
  }
  ops::grid_sample_second(image(), places(), samples(), image(), places(), cubic, false, image(), places(), samples(),
                          {});
}

}  // namespace tegula
