// The shipped operations as plain loops in f64, for the tests, the benchmark and the demo to check against.
// They share nothing with the kernels. Each gives its result in row-major order.
#pragma once

#include <functional>
#include <vector>

#include "tegula/ops.h"

namespace tegula::reference {

std::vector<double> add(const Array& a, const Array& b);
std::vector<double> transpose(const Array& x);
std::vector<double> trilinear(const Array& feats, const Array& points);
std::vector<double> matmul(const Array& a, const Array& b, const std::optional<Array>& bias = {});
/// Of the options, this takes `causal` and `scale`. whole_attention.h has the others.
std::vector<double> attention(const Array& q, const Array& k, const Array& v, const ops::AttentionOptions& options);
/// The score of a query and a key, from their product and their positions.
using ScoreRule = std::function<double(double product, int64_t query, int64_t key)>;
std::vector<double> attention(const Array& q, const Array& k, const Array& v, const ScoreRule& rule);
std::vector<double> softmax(const Array& x);
std::vector<double> cumsum(const Array& x);
/// With no smoothing, and no row ignored.
std::vector<double> cross_entropy(const Array& logits, const Array& targets);
/// Of images, with the default options.
std::vector<double> grid_sample(const Array& x, const Array& points);
/// layer_norm if it `centres`, else rms_norm.
std::vector<double> norm(const Array& x, const ops::NormOptions& options, bool centres);

/// The largest of |actual - expected| / (|expected| + the root mean square of `expected`). A NaN or an infinity that
/// is not expected gives infinity.
double error_of(const Array& actual, const std::vector<double>& expected);
/// What `error_of` may be for a result of this type: a few roundings.
double tolerance(DType dtype);

}  // namespace tegula::reference
