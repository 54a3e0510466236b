#include <cfloat>
#include <cmath>
#include <numbers>

#include "attention_tiling.h"

namespace tegula::ops {
namespace {

double largest_number(DType working) { return working == f64 ? DBL_MAX : FLT_MAX; }
double smallest_normal(DType working) { return working == f64 ? DBL_MIN : FLT_MIN; }

/// `out` is (parts,B,H,S,E). Each part attends to its own share of the keys, and writes its base-2 log-sum-exp to
/// `weights`, by which the parts are joined. `scale` is positive, and includes the factor log2(e).
void attention_kernel(Tensor q, Tensor k, Tensor v, Tensor out, const MaybeTensor& weights, Tile scale, bool negates,
                      bool causal, AttentionTiling t) {
  require(k.size(3) == q.size(3) && out.size(4) == v.size(3) && out.size(3) == q.size(2));
  if (!weights) require(out.size(0) == 1);
  for (int axis = 0; axis < 3; ++axis) require(v.size(axis) == k.size(axis));
  int64_t depth = padded_head(q.constant_size(3)), width = padded_head(v.constant_size(3));
  DType working = working_type(q.dtype());
  auto [part, b, h, i] =
      grid({out.size(0), q.size(0), q.size(1), ceil_div(q.size(2), t.rows)}, {.generic_dots = t.is_generic});
  Tile shared_head = h / (q.size(1) / k.size(1));
  auto K = k[b][shared_head].tiles({t.keys, depth}), V = v[b][shared_head].tiles({t.keys, width});
  Tile steps = causal ? minimum(K.count(0), ceil_div((i + 1) * t.rows, t.keys)) : K.count(0);
  Tile share = ceil_div(steps, out.size(0));

  Tile queries = load(q[b][h].tile({t.rows, depth}, {i, 0}));
  Tile position = i * t.rows + arange(t.rows).unsqueeze(1);
  Tile top = full({t.rows, 1}, -largest_number(working), working), total = zeros({t.rows, 1}, working);
  Tile acc = zeros({t.rows, width}, working);
  for (Tile j : range(minimum(part * share, steps), minimum((part + 1) * share, steps))) {
    Tile scores = dot(queries, transpose(load(K(j, 0))));
    if (negates) scores = -scores;
    if (causal) scores = where(j * t.keys + arange(t.keys) <= position, scores, -INFINITY);
    // Lazy rescaling: `top` need only be near the maximum, so keep it until the maximum is 4 above it in the exponent.
    // While it stays, `fade` is 1, and the accumulator's rescale is skipped.
    Tile largest = amax(scores, 1), next = where((largest - top) * scale <= 4, top, largest);
    // Subtract before scaling. Otherwise the multiply would fuse with the subtraction, and with large scores the
    // rounding error that then remains would overflow exp2.
    Tile p = exp2((scores - next) * scale), fade = exp2((top - next) * scale);
    total = total * fade + sum(p, 1);
    acc = acc * fade + dot(p.to(v.dtype()), load(V(j, 0)));
    top = next;
  }
  store(out[part][b][h].tile({t.rows, width}, {i, 0}), acc / maximum(total, smallest_normal(working)));
  if (weights) store((*weights)[part][b][h].tile({t.rows, 1}, {i, 0}), top * scale + log2(total));
}

void join_parts_kernel(Tensor parts, Tensor weights, Tensor out, int64_t count) {
  constexpr int64_t columns = 64;
  require(weights.size(0) == parts.size(0));
  auto [b, h, i, j] = grid(out.tiles({1, 1, 1, columns}));
  Tile exponents = load(weights.tile({count, 1, 1, 1, 1}, {0, b, h, i, 0}));
  Tile shares = exp2(exponents - amax(exponents, 0));
  Tile mixed = sum(shares * load(parts.tile({count, 1, 1, 1, columns}, {0, b, h, i, j})), 0) / sum(shares, 0);
  store(out.tile({1, 1, 1, columns}, {b, h, i, j}), mixed.squeeze(0));
}

constexpr int64_t largest_head = 256;

Shape attention_shape(const Array& q, const Array& k, const Array& v) {
  auto demand = [&](bool holds, const std::string& rule) {
    if (!holds)
      refuse("attention", rule + ", but q is " + to_string(q) + ", k is " + to_string(k) + " and v is " + to_string(v));
  };
  demand(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && k.size(0) == q.size(0) && v.size(0) == q.size(0) &&
             v.size(1) == k.size(1) && v.size(2) == k.size(2) && k.size(3) == q.size(3),
         "the shapes must be (B,H,L,D), (B,G,S,D) and (B,G,S,E)");
  demand(k.size(1) > 0 ? q.size(1) % k.size(1) == 0 : q.size(1) == 0, "q's heads must be a multiple of k's");
  demand(std::max(q.size(3), v.size(3)) <= largest_head, "a head has at most 256 elements");
  demand(is_float(q.dtype()) && size_of(q.dtype()) > 1 && k.dtype() == q.dtype() && v.dtype() == q.dtype(),
         "all three must be of one float type, of 16 bits or more");
  return {q.size(0), q.size(1), q.size(2), v.size(3)};
}

/// A view of `x` in which each `group` heads are concatenated into one, if the strides allow that.
std::optional<Array> with_heads_joined(const Array& x, int64_t group) {
  const Shape& strides = x.strides();
  if (x.size(2) > 1 && strides[1] != x.size(2) * strides[2]) return std::nullopt;
  return x.as_strided({x.size(0), x.size(1) / group, x.size(2) * group, x.size(3)},
                      {strides[0], strides[1] * group, strides[x.size(2) > 1 ? 2 : 1], strides[3]});
}

}  // namespace

void attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options, const Array& out,
               const Stream& stream) {
  static const Kernel kernel(attention_kernel, "attention"), join_parts(join_parts_kernel, "join_parts");
  check_output("attention", out, q.dtype(), attention_shape(q, k, v));
  check_apart("attention", out, {{"q", q}, {"k", k}, {"v", v}});
  if (options.scale && !std::isfinite(*options.scale)) refuse("attention", "the scale must be finite");
  // Grouped-query attention: query heads that share their keys run as one longer head, which reads those keys once.
  if (q.size(1) > k.size(1) && !options.causal) {
    auto queries = with_heads_joined(q, q.size(1) / k.size(1)), results = with_heads_joined(out, q.size(1) / k.size(1));
    if (queries && results) return attention(*queries, k, v, options, *results, stream);
  }
  double scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(q.size(3), 1)));
  auto run = [&](const AttentionTiling& tiling, const Array& parts, const std::optional<Array>& weights) {
    // The factor must not be 0: a masked score of -inf has to stay -inf, and 0 times it is NaN.
    double factor = std::max(std::abs(scale) * std::numbers::log2e, smallest_normal(working_type(q.dtype())));
    auto with = [&](auto number) {
      return kernel.on(stream).if_it_fits(q, k, v, parts, weights, number, scale < 0, options.causal, tiling);
    };
    return q.dtype() == f64 ? with(factor) : with(static_cast<float>(factor));
  };
  for (const AttentionPlan& plan : plan_attention(q, k, v, options.causal)) {
    Shape shape = out.shape();
    shape.insert(shape.begin(), plan.splits);
    if (plan.splits == 1) {
      if (run(plan.tiling, out.broadcast_to(shape), std::nullopt)) return;
      continue;
    }
    Array parts = scratch(shape, working_type(q.dtype()), out.device(), stream);
    shape.back() = 1;
    Array weights = scratch(shape, parts.dtype(), out.device(), stream);
    if (!run(plan.tiling, parts, weights)) continue;
    return join_parts.on(stream)(parts, weights, out, static_cast<int64_t>(std::bit_ceil<uint64_t>(plan.splits)));
  }
  // No plan fits the chip's shared memory. The result's columns are independent, so each half of them can have a call
  // of its own with smaller tiles, at the price of working out the scores twice.
  int64_t width = v.size(3), half = padded_head(ceil_div(width, 2));
  if (half >= width) refuse("attention", "this GPU has too little shared memory for the heads of " + to_string(q));
  attention(q, k, v.narrow(3, 0, half), options, out.narrow(3, 0, half), stream);
  attention(q, k, v.narrow(3, half, width - half), options, out.narrow(3, half, width - half), stream);
}

Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options, const Stream& stream) {
  Array out = Array::empty(attention_shape(q, k, v), q.dtype(), q.device());
  attention(q, k, v, options, out, stream);
  return out;
}

}  // namespace tegula::ops
