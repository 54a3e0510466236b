#include "tegula/online_softmax.h"

#include <cfloat>

#include "language/trace.h"
#include "tegula/dot.h"
#include "tegula/elementwise.h"
#include "tegula/gradient_rules.h"

namespace tegula::detail {
namespace {

enum Place : uint8_t { scale_at, top_at, total_at, sum_at };

/// The sum of the weights, or 1 for a row that has none.
Tile divisor_of(const SoftmaxState& state) { return where(state[total_at] == 0, 1, state[total_at]); }

void check_tiles(const Trace& trace, const SoftmaxState& state, const std::vector<Term>& tiles) {
  bool has_values = state.size() > sum_at;
  if (tiles.size() != (has_values ? 2 : 1))
    fail_at(trace.where(), "an OnlineSoftmax takes values with its scores, unless its width is 0");
  const Shape& scores = tiles.front().shape;
  if (scores.size() != 2 || scores[0] != state[top_at].size(0))
    fail_at(trace.where(), "this OnlineSoftmax takes scores of shape (", state[top_at].size(0), ",N), not ", scores);
  if (!has_values) return;
  if (Shape expected{scores[1], state[sum_at].size(1)}; tiles.back().shape != expected || !is_float(tiles.back().dtype))
    fail_at(trace.where(), "these scores need values that are floats of shape ", expected, ", not ",
            describe(tiles.back().dtype, tiles.back().shape));
}

}  // namespace

SoftmaxState softmax_start(int64_t rows, int64_t width, const Operand& scale, DType dtype) {
  Trace::OnOneLine trace(scale);
  if (dtype != f32 && dtype != f64) fail_at(trace->where(), "an OnlineSoftmax sums in f32 or f64, not ", dtype);
  if (Shape shape = trace->term(scale).shape; !shape.empty())
    fail_at(trace->where(), "an OnlineSoftmax's scale is a scalar, not a tile of shape ", shape);
  // The largest score starts finite, since the difference of two infinities is NaN.
  Tile top = full({rows, 1}, dtype == f64 ? -DBL_MAX : -FLT_MAX, dtype), total = zeros({rows, 1}, dtype);
  if (width == 0) return {full({}, scale, dtype), top, total};
  return {full({}, scale, dtype), top, total, zeros({rows, width}, dtype)};
}

SoftmaxState softmax_add(const SoftmaxState& state, const std::vector<Operand>& tiles) {
  Trace::OnOneLine trace(tiles.front());
  std::vector<Term> terms = trace->terms(tiles);
  check_tiles(*trace, state, terms);
  const Tile &scale = state[scale_at], &top = state[top_at];
  Tile scores = trace->wrap(terms.front().value).to(top.dtype());
  // The results are the same for any shift, so it needs no gradient.
  Tile next = stop_gradient(maximum(top, amax(scores, 1)));
  Tile weights = exp((scores - next) * scale), fade = exp((top - next) * scale);
  auto rescaled = [&](Place place) {
    ir::Value sum = trace->read(state[place]), faded = trace->read(state[place] * fade);
    ir::Rescale rescale{faded, sum, trace->read(top), trace->read(next), trace->read(scale), place == total_at};
    return trace->wrap(trace->emit(rescale, trace->function.type(sum)));
  };
  SoftmaxState after{scale, next, rescaled(total_at) + sum(weights, 1)};
  if (terms.size() > 1)
    after.push_back(rescaled(sum_at) + dot(weights.to(terms.back().dtype), tiles.back()).to(top.dtype()));
  return after;
}

Tile softmax_result(const SoftmaxState& state, SourceLine where) {
  Trace::OnOneLine trace({0, where});
  if (state.size() <= sum_at) fail_at(where, "this OnlineSoftmax has a width of 0, so it has only a log_sum_exp");
  return state[sum_at] / divisor_of(state);
}

Tile softmax_log_sum_exp(const SoftmaxState& state, SourceLine where) {
  Trace::OnOneLine trace({0, where});
  // A row with no weights gives -infinity, and must still have a finite gradient.
  Tile logarithm = with_gradient_of(log(state[total_at]), log(divisor_of(state)));
  return (state[top_at] * state[scale_at] + logarithm).squeeze(1);
}

}  // namespace tegula::detail
