// softmax(scores * scale) @ values, for scores and values that come a tile at a time, as in attention.
//
//   OnlineSoftmax softmax(rows, width, scale);
//   for (Tile j : range(K.count(0))) softmax.add(dot(queries, transpose(load(K(j, 0)))), load(V(j, 0)));
//   store(out, softmax.result());
//
// The same arithmetic written by hand is a recurrence, whose gradient is slow. This one's gradient computes each tile's
// weights again from the log-sum-exp, in any order.
#pragma once

#include "tegula/tile.h"

namespace tegula {

namespace detail {
/// The scale, the largest score so far, the sum of the weights, and the weighted sum of any values.
using SoftmaxState = std::vector<Tile>;
SoftmaxState softmax_start(int64_t rows, int64_t width, const Operand& scale, DType dtype);
/// `tiles` are the scores, and then any values.
SoftmaxState softmax_add(const SoftmaxState& state, const std::vector<Operand>& tiles);
Tile softmax_result(const SoftmaxState& state, SourceLine where);
Tile softmax_log_sum_exp(const SoftmaxState& state, SourceLine where);
}  // namespace detail

class OnlineSoftmax {
 public:
  /// `scale` is a positive scalar, and `dtype` is f32 or f64. With a `width` of 0 it takes no values.
  OnlineSoftmax(int64_t rows, int64_t width, const Operand& scale = 1, DType dtype = f32)
      : state_(detail::softmax_start(rows, width, scale, dtype)) {}

  /// `scores` is (rows, n), and `values` is (n, width). A score that is absent, or -infinity, has no weight.
  void add(const Operand& scores, const Operand& values) { become(detail::softmax_add(state_, {scores, values})); }
  void add(const Operand& scores) { become(detail::softmax_add(state_, {scores})); }

  /// (rows, width). A row with no weights gives zeros.
  Tile result(SourceLine where = SourceLine()) const { return detail::softmax_result(state_, where); }
  /// (rows), of the scaled scores.
  Tile log_sum_exp(SourceLine where = SourceLine()) const { return detail::softmax_log_sum_exp(state_, where); }

 private:
  void become(const detail::SoftmaxState& next) {
    for (size_t i = 1; i < next.size(); ++i) state_[i] = next[i];
  }

  detail::SoftmaxState state_;
};

}  // namespace tegula
