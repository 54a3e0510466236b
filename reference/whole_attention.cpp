#include "whole_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tegula::reference {
namespace {

struct KeyRange {
  int64_t begin = 0, end = 0;
};

/// For each query, the keys that the packed sequences and the causal mask let it see.
std::vector<KeyRange> visible_keys(int64_t queries, int64_t keys, const ops::AttentionOptions& options) {
  std::vector<int64_t> query_starts{0, queries}, key_starts{0, keys};
  if (options.query_starts) query_starts = key_starts = options.query_starts->to_vector<int64_t>();
  if (options.key_starts) key_starts = options.key_starts->to_vector<int64_t>();
  std::vector<KeyRange> ranges(queries);
  for (size_t n = 0; n + 1 < query_starts.size(); ++n) {
    for (int64_t i = query_starts[n]; i < query_starts[n + 1]; ++i) {
      int64_t last = options.from_bottom_right ? key_starts[n + 1] - (query_starts[n + 1] - i)
                                               : key_starts[n] + (i - query_starts[n]);
      ranges[i] = {key_starts[n], options.causal ? std::min(last + 1, key_starts[n + 1]) : key_starts[n + 1]};
    }
  }
  return ranges;
}

int64_t broadcast_index(const Shape& shape, const Shape& place) {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) index = index * shape[axis] + place[axis] % shape[axis];
  return index;
}

double product(const double* a, const double* b, int64_t count) { return std::inner_product(a, a + count, b, 0.0); }

void add_multiple(double* to, double factor, const double* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

}  // namespace

WholeAttention whole_attention(const Array& q, const Array& k, const Array& v, const ops::AttentionOptions& options,
                               const Array& g, const Array& of_log_sum_exp, const std::vector<double>& kept) {
  using Numbers = std::vector<double>;
  Numbers queries = q.to_vector<double>(), keys = k.to_vector<double>(), values = v.to_vector<double>();
  Numbers above = g.to_vector<double>(), above_lse = of_log_sum_exp.to_vector<double>();
  Numbers mask = options.mask ? options.mask->to_vector<double>() : Numbers{0};
  Shape mask_shape = options.mask ? options.mask->shape() : Shape(4, 1);
  bool mask_is_bools = options.mask && options.mask->dtype() == boolean;
  int64_t heads = q.size(1), length = q.size(2), count = k.size(2), depth = q.size(3), width = v.size(3);
  double scale = options.scale.value_or(1 / std::sqrt(depth));
  std::vector<KeyRange> ranges = visible_keys(length, count, options);
  WholeAttention all{Numbers(above.size()),   Numbers(above_lse.size(), -INFINITY),
                     Numbers(queries.size()), Numbers(keys.size()),
                     Numbers(values.size()),  Numbers(mask.size())};

  for (int64_t row = 0; row < std::ssize(above_lse); ++row) {
    int64_t i = row % length, head = row / length, first_key = head / (heads / k.size(1)) * count;
    auto in_mask = [&](int64_t j) { return broadcast_index(mask_shape, {head / heads, head % heads, i, j}); };
    auto factor = [&](int64_t j) {
      return kept.empty() ? 1 : kept[row * count + j] == 0 ? 0 : 1 / (1 - options.dropout);
    };
    const double *query = &queries[row * depth], *pull = &above[row * width];
    Numbers weights(count, -INFINITY);
    double top = -INFINITY, total = 0;
    for (int64_t j = ranges[i].begin; j < ranges[i].end; ++j) {
      double added = !mask_is_bools ? mask[in_mask(j)] : mask[in_mask(j)] == 0 ? -INFINITY : 0;
      weights[j] = scale * product(query, &keys[(first_key + j) * depth], depth) + added;
      top = std::max(top, weights[j]);
    }
    if (top == -INFINITY) continue;
    for (double& weight : weights) total += weight = std::exp(weight - top);
    for (double& weight : weights) weight /= total;
    all.log_sum_exp[row] = top + std::log(total);

    Numbers of_weights(count);
    for (int64_t j = 0; j < count; ++j) {
      const double* value = &values[(first_key + j) * width];
      add_multiple(&all.out[row * width], weights[j] * factor(j), value, width);
      add_multiple(&all.dv[(first_key + j) * width], weights[j] * factor(j), pull, width);
      of_weights[j] = factor(j) * product(pull, value, width);
    }
    double mean = product(weights.data(), of_weights.data(), count);
    for (int64_t j = 0; j < count; ++j) {
      double of_score = weights[j] * (of_weights[j] - mean + above_lse[row]);
      add_multiple(&all.dq[row * depth], scale * of_score, &keys[(first_key + j) * depth], depth);
      add_multiple(&all.dk[(first_key + j) * depth], scale * of_score, query, depth);
      all.dmask[in_mask(j)] += of_score;
    }
  }
  return all;
}

}  // namespace tegula::reference
