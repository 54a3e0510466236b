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
  for (int64_t rows : {128, 4096}) ops::matmul(x({rows, 16384}), x({16384, 512}));
  for (int64_t queries : {1, 4096}) ops::attention(x({2, 8, queries, 128}), x({2, 8, 4096, 128}), x({2, 8, 4096, 128}));
}

void call_each_backward_kernel(DType dtype) {
  auto x = [&](const Shape& shape) { return meta(shape, dtype); };
  auto rows = [&] { return x({8192, 4096}); };
  auto feats = [&] { return x({65536, 8, 16}); };
  auto points = [&] { return x({65536, 3}); };
  ops::sum_middle(x({4, 8192, 512}), x({4, 512}), {});
  ops::softmax_backward(rows(), rows(), rows(), {});
  ops::norm_backward(rows(), rows(), {x({4096})}, true, rows(), x({4096}), x({4096}), {});
  ops::trilinear_backward(feats(), points(), x({65536, 16}), feats(), points(), {});
  ops::trilinear_second(feats(), points(), x({65536, 16}), feats(), points(), feats(), points(), x({65536, 16}), {});
  for (bool repeatable : {false, true}) {
    ops::grid_sample_backward(x({1, 16, 64, 64}), x({1, 65536, 2}), x({1, 16, 65536}), {}, repeatable,
                              x({1, 16, 64, 64}), x({1, 65536, 2}), {});
  }
}

}  // namespace tegula
