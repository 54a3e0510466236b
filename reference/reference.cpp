#include "reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tegula::reference {

std::vector<double> add(const Array& a, const Array& b) {
  Shape shape = broadcast_shapes(a.shape(), b.shape()).value();
  std::vector<double> sum = a.broadcast_to(shape).to_vector<double>(),
                      other = b.broadcast_to(shape).to_vector<double>();
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += other[i];
  return sum;
}

std::vector<double> transpose(const Array& x) {
  std::vector<double> in = x.to_vector<double>(), out(in.size());
  int64_t rows = x.size(-2), cols = x.size(-1);
  for (int64_t i = 0; i < std::ssize(in); ++i) {
    int64_t matrix = i / (rows * cols), row = i / cols % rows, col = i % cols;
    out[(matrix * cols + col) * rows + row] = in[i];
  }
  return out;
}

std::vector<double> trilinear(const Array& feats, const Array& points) {
  std::vector<double> corners = feats.to_vector<double>(), at = points.to_vector<double>();
  int64_t features = feats.size(2);
  std::vector<double> out(feats.size(0) * features);
  for (int64_t n = 0; n < feats.size(0); ++n) {
    for (int corner = 0; corner < 8; ++corner) {
      double weight = 1;
      for (int axis = 0; axis < 3; ++axis) {
        double fraction = (at[3 * n + axis] + 1) / 2;
        weight *= (corner & (4 >> axis)) != 0 ? fraction : 1 - fraction;
      }
      for (int64_t f = 0; f < features; ++f) out[n * features + f] += weight * corners[(8 * n + corner) * features + f];
    }
  }
  return out;
}

std::vector<double> matmul(const Array& a, const Array& b, const std::optional<Array>& bias) {
  int64_t rows = a.size(-2), depth = a.size(-1), columns = b.size(-1), batches = 1;
  Shape shape = broadcast_shapes({a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2})
                    .value_or(Shape{});
  for (int64_t extent : shape) batches *= extent;
  auto values_of = [&](const Array& x) {
    Shape whole = shape;
    whole.insert(whole.end(), {x.size(-2), x.size(-1)});
    return x.broadcast_to(whole).to_vector<double>();
  };
  std::vector<double> left = values_of(a), right = values_of(b), result;
  std::vector<double> start = bias ? bias->to_vector<double>() : std::vector(columns, 0.0);
  for (int64_t row = 0; row < batches * rows; ++row) {
    std::vector<double> sums = start;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += left[row * depth + k] * right[(row / rows * depth + k) * columns + column];
    }
    result.insert(result.end(), sums.begin(), sums.end());
  }
  return result;
}

std::vector<double> softmax(const Array& x) {
  std::vector<double> values = x.to_vector<double>();
  for (auto row = values.begin(); row != values.end(); row += x.size(-1)) {
    double top = *std::max_element(row, row + x.size(-1)), total = 0;
    std::for_each_n(row, x.size(-1), [&](double& value) { total += value = std::exp(value - top); });
    std::for_each_n(row, x.size(-1), [&](double& value) { value /= total; });
  }
  return values;
}

std::vector<double> cumsum(const Array& x) {
  std::vector<double> values = x.to_vector<double>();
  for (auto row = values.begin(); row != values.end(); row += x.size(-1)) std::partial_sum(row, row + x.size(-1), row);
  return values;
}

std::vector<double> norm(const Array& x, const ops::NormOptions& options, bool centres) {
  int64_t length = x.size(-1);
  std::vector<double> values = x.to_vector<double>();
  std::vector<double> weight = options.weight ? options.weight->to_vector<double>() : std::vector(length, 1.0);
  std::vector<double> bias = options.bias ? options.bias->to_vector<double>() : std::vector(length, 0.0);
  for (auto row = values.begin(); row != values.end(); row += length) {
    double mean = centres ? std::accumulate(row, row + length, 0.0) / static_cast<double>(length) : 0, squares = 0;
    std::for_each_n(row, length, [&](double value) { squares += (value - mean) * (value - mean); });
    double spread = std::sqrt(squares / static_cast<double>(length) + options.eps);
    for (int64_t i = 0; i < length; ++i) row[i] = (row[i] - mean) / spread * weight[i] + bias[i];
  }
  return values;
}

double error_of(const Array& actual, const std::vector<double>& expected) {
  std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size()) return INFINITY;
  double squares = 0, worst = 0;
  for (double value : expected) squares += std::isfinite(value) ? value * value : 0;
  double typical = std::sqrt(squares / static_cast<double>(expected.size()));
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    if (!std::isfinite(values[i]) || !std::isfinite(expected[i])) return INFINITY;
    worst = std::max(worst, std::abs(values[i] - expected[i]) / (std::abs(expected[i]) + typical));
  }
  return worst;
}

std::vector<double> cross_entropy(const Array& logits, const Array& targets) {
  std::vector<double> chances = softmax(logits), losses;
  for (int64_t target : targets.to_vector<int64_t>())
    losses.push_back(-std::log(chances[std::ssize(losses) * logits.size(1) + target]));
  return losses;
}

std::vector<double> grid_sample(const Array& x, const Array& points) {
  std::vector<double> pixels = x.to_vector<double>(), at = points.to_vector<double>(), out;
  int64_t height = x.size(2), width = x.size(3), count = points.size(1);
  for (int64_t plane = 0; plane < x.size(0) * x.size(1); ++plane) {
    for (int64_t point = plane / x.size(1) * count, end = point + count; point < end; ++point) {
      double u = ((at[2 * point] + 1) * width - 1) / 2, v = ((at[2 * point + 1] + 1) * height - 1) / 2;
      double& sum = out.emplace_back(0);
      for (int corner = 0; corner < 4; ++corner) {
        int64_t column = std::llround(std::floor(u)) + corner % 2, row = std::llround(std::floor(v)) + corner / 2;
        if (column < 0 || column >= width || row < 0 || row >= height) continue;
        sum += (1 - std::abs(u - column)) * (1 - std::abs(v - row)) * pixels[(plane * height + row) * width + column];
      }
    }
  }
  return out;
}

double tolerance(DType dtype) {
  if (dtype == e4m3 || dtype == e5m2) return dtype == e4m3 ? 0.07 : 0.13;
  return dtype == bf16 ? 5e-3 : dtype == f16 ? 1e-3 : dtype == f32 ? 3e-6 : dtype == f64 ? 1e-13 : 0;
}

std::vector<double> attention(const Array& q, const Array& k, const Array& v, const ScoreRule& rule) {
  std::vector<double> queries = q.to_vector<double>(), keys = k.to_vector<double>(), values = v.to_vector<double>();
  int64_t length = k.size(2), depth = q.size(3), width = v.size(3), rows = q.size(0) * q.size(1) * q.size(2);
  std::vector<double> out(rows * width), scores(length);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t first_key = row / q.size(2) / (q.size(1) / k.size(1)) * length;
    double top = std::numeric_limits<double>::lowest(), total = 0;
    for (int64_t key = 0; key < length; ++key) {
      double product = 0;
      for (int64_t d = 0; d < depth; ++d) product += queries[row * depth + d] * keys[(first_key + key) * depth + d];
      top = std::max(top, scores[key] = rule(product, row % q.size(2), key));
    }
    for (double& score : scores) total += score = std::exp(score - top);
    for (int64_t key = 0; key < length; ++key) {
      for (int64_t e = 0; e < width; ++e)
        out[row * width + e] += scores[key] / total * values[(first_key + key) * width + e];
    }
  }
  return out;
}

std::vector<double> attention(const Array& q, const Array& k, const Array& v, const ops::AttentionOptions& options) {
  double scale = options.scale.value_or(1 / std::sqrt(q.size(3)));
  return attention(q, k, v, [&](double product, int64_t query, int64_t key) {
    return options.causal && key > query ? -INFINITY : product * scale;
  });
}

}  // namespace tegula::reference
