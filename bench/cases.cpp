#include "cases.h"

#include <algorithm>

#include "reference.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/ops.h"

namespace tegula::bench {
namespace {

/// About 256K elements of a dense array, cut along its first axis.
std::pair<int64_t, int64_t> sampled_range(const Array& array, double position) {
  int64_t length = std::clamp<int64_t>((1 << 18) / array.strides()[0], 1, array.size(0));
  return {static_cast<int64_t>(position * static_cast<double>(array.size(0) - length)), length};
}

Arrays some_rows(const Arrays& arrays, double position) {
  auto [start, length] = sampled_range(arrays[0], position);
  Arrays parts;
  for (const Array& array : arrays)
    parts.push_back(array.size(0) == arrays[0].size(0) ? array.narrow(0, start, length) : array);
  return parts;
}

Arrays a_block_and_its_mirror(const Arrays& arrays, double position) {
  constexpr int64_t side = 200;
  auto start = [&](int axis) {
    return static_cast<int64_t>(position * static_cast<double>(arrays[0].size(axis) - side));
  };
  return {arrays[0].narrow(0, start(0), side).narrow(1, start(1), side),
          arrays[1].narrow(0, start(1), side).narrow(1, start(0), side)};
}

// The naive kernels have one element a thread, with consecutive threads along the slow axis; or one row.

Case add(DType dtype, int64_t count) {
  return {cat("add ", describe(dtype, {count})),
          dtype,
          {{count}, {count}, {count}},
          [](const Arrays& x) { ops::add(x[0], x[1], x[2]); },
          some_rows,
          [](const Arrays& x) { return reference::add(x[0], x[1]); },
          "out[n] = a[n] + b[n];",
          count};
}

Case transpose(DType dtype, int64_t rows, int64_t cols) {
  return {cat("transpose ", describe(dtype, {rows, cols})),
          dtype,
          {{rows, cols}, {cols, rows}},
          [](const Arrays& x) { ops::transpose(x[0], x[1]); },
          a_block_and_its_mirror,
          [](const Arrays& x) { return reference::transpose(x[0]); },
          "out[n] = a[n % cols * rows + n / cols];",
          rows * cols};
}

Case trilinear(DType dtype, int64_t points, int64_t features) {
  const char* naive = R"(
    long long p = n % rows, f = n / rows;
    float u = (b[3 * p] + 1) / 2, v = (b[3 * p + 1] + 1) / 2, w = (b[3 * p + 2] + 1) / 2, sum = 0;
    for (int c = 0; c < 8; ++c) {
      sum += (c & 4 ? u : 1 - u) * (c & 2 ? v : 1 - v) * (c & 1 ? w : 1 - w) * a[(8 * p + c) * cols + f];
    }
    out[p * cols + f] = sum;)";
  return {cat("trilinear ", describe(dtype, {points, 8, features})),
          dtype,
          {{points, 8, features}, {points, 3}, {points, features}},
          [](const Arrays& x) { ops::trilinear(x[0], x[1], x[2]); },
          some_rows,
          [](const Arrays& x) { return reference::trilinear(x[0], x[1]); },
          naive,
          points * features};
}

Case softmax(DType dtype, int64_t rows, int64_t cols) {
  const char* naive = R"(
    float top = a[n * cols], sum = 0;
    for (long long i = 0; i < cols; ++i) top = fmaxf(top, a[n * cols + i]);
    for (long long i = 0; i < cols; ++i) sum += expf(a[n * cols + i] - top);
    for (long long i = 0; i < cols; ++i) out[n * cols + i] = expf(a[n * cols + i] - top) / sum;)";
  return {cat("softmax ", describe(dtype, {rows, cols})),
          dtype,
          {{rows, cols}, {rows, cols}},
          [](const Arrays& x) { ops::softmax(x[0], x[1]); },
          some_rows,
          [](const Arrays& x) { return reference::softmax(x[0]); },
          naive,
          rows};
}

Case cumsum(DType dtype, int64_t rows, int64_t cols) {
  const char* naive = R"(
    float sum = 0;
    for (long long i = 0; i < cols; ++i) out[n * cols + i] = sum += a[n * cols + i];)";
  return {cat("cumsum ", describe(dtype, {rows, cols})),
          dtype,
          {{rows, cols}, {rows, cols}},
          [](const Arrays& x) { ops::cumsum(x[0], x[1]); },
          some_rows,
          [](const Arrays& x) { return reference::cumsum(x[0]); },
          naive,
          rows};
}

/// With a weight; layer_norm has a bias too.
template <bool Centres>
Case norm(DType dtype, int64_t rows, int64_t cols) {
  std::string naive = cat("const bool centres = ", Centres ? "true" : "false", R"(;
    float mean = 0, squares = 0;
    for (long long i = 0; centres && i < cols; ++i) mean += a[n * cols + i] / cols;
    for (long long i = 0; i < cols; ++i) squares += (a[n * cols + i] - mean) * (a[n * cols + i] - mean);
    for (long long i = 0; i < cols; ++i) {
      out[n * cols + i] = (a[n * cols + i] - mean) * rsqrtf(squares / cols + 1e-5f) * b[i] + (centres ? float(c[i]) : 0);
    })");
  static auto options = [](const Arrays& x) {
    return ops::NormOptions{x[1], Centres ? std::optional(x[2]) : std::nullopt};
  };
  return {cat(Centres ? "layer_norm " : "rms_norm ", describe(dtype, {rows, cols})),
          dtype,
          {{rows, cols}, {cols}, {cols}, {rows, cols}},
          [](const Arrays& x) {
            Centres ? ops::layer_norm(x[0], options(x), x[3]) : ops::rms_norm(x[0], options(x), x[3]);
          },
          some_rows,
          [](const Arrays& x) { return reference::norm(x[0], options(x), Centres); },
          naive,
          rows};
}

}  // namespace

std::vector<Case> all_cases() {
  std::vector<Case> cases{add(f32, 1 << 27),
                          add(bf16, 1 << 27),
                          transpose(f32, 16384, 16384),
                          transpose(bf16, 16384, 16384),
                          transpose(f32, 8191, 12289),
                          trilinear(f32, 65536, 256),
                          trilinear(f32, 1 << 20, 16),
                          trilinear(f32, 1 << 23, 2),
                          trilinear(f32, 1 << 22, 3),
                          trilinear(bf16, 1 << 21, 16),
                          cumsum(f32, 32768, 4096),
                          softmax(f32, 32768, 4096)};
  for (auto along_rows : {softmax, norm<false>, norm<true>}) {
    for (auto [rows, cols] : {std::pair{32768, 4096}, {32768, 5120}, {4096, 50257}, {2048, 131072}})
      cases.push_back(along_rows(bf16, rows, cols));
  }
  return cases;
}

}  // namespace tegula::bench
