#include <cmath>
#include <numbers>

#include "attention_call.h"
#include "attention_tiling.h"

namespace tegula::ops {
namespace {

/// A row's log-sum-exp and what that loses by rounding, from its weights' `total` and the score `top` whose weight
/// is 1. There is a remainder only with an added mask, whose scores are already scaled.
std::array<Tile, 2> log_sum_exp_of(const Tile& top, const Tile& total, const Tile& unit, bool adds_mask) {
  Tile rounded = (adds_mask ? top : top * (unit * std::numbers::ln2)) + log(total);
  return {rounded, where(total > 0, (top - rounded) + log(total), 0)};
}

/// `out` is (parts,B,H,L,E). Each part attends to its own share of the keys. If there are several, each writes its
/// rows' tops and totals to `weights` (parts,B,H,L,2), by which they are joined.
void attention_kernel(Tensor q, Tensor k, Tensor v, const MaybeTensor& mask, const MaybeTensor& seeds,
                      const MaybeTensor& slots, Tile scale, Tile unit, Tile dropout, ScoreRules rules, Tensor out,
                      const MaybeTensor& weights, const MaybeTensor& log_sum_exp, const MaybeTensor& remainder,
                      AttentionTiling t) {
  AttentionInputs in{q, k, v, mask, seeds, slots, scale, unit, dropout, rules};
  in.require_matching_sizes();
  require(out.size(4) == v.size(3) && out.size(3) == q.size(2));
  if (!weights) require(out.size(0) == 1);
  int64_t depth = padded_head(q.constant_size(3)), width = padded_head(v.constant_size(3));
  DType working = working_type(q.dtype());
  auto [part, b, h, slot] =
      grid({out.size(0), q.size(0), q.size(1), slot_count(slots, q.size(2), t.rows)}, {.generic_dots = t.is_generic});
  Sequence sequence(q, k, slots, slot);
  ScoreTiles tiles(in, sequence, b, h, t.rows, t.keys);
  // TMA cannot clip a tile at the start of a packed sequence.
  if (rules.causal && !sequence.is_packed) tiles.start_early(causal_lead(q.size(2), t));
  Tile i = sequence.tile, first = tiles.first_query_of(i), shared_head = h / (q.size(1) / k.size(1));
  auto K = sequence.keys_of(k[b][shared_head]).tiles({t.keys, depth});
  auto V = sequence.keys_of(v[b][shared_head]).tiles({t.keys, width});
  Tile steps = tiles.key_tiles_seen_by(i), share = ceil_div(steps, out.size(0));

  Tile queries = load(sequence.queries_of(q[b][h]).window({t.rows, depth}, {first, 0}));
  Tile top = full({t.rows, 1}, -largest_number(working), working), total = zeros({t.rows, 1}, working);
  Tile acc = zeros({t.rows, width}, working);
  for (Tile j : range(minimum(part * share, steps), minimum((part + 1) * share, steps))) {
    Tile scores = tiles.scores(dot(queries, transpose(load(K(j, 0)))), i, j);
    scores = tiles.without_future(scores, -INFINITY, i, j);
    // Lazy rescaling: `top` need only be near the maximum, so keep it until the maximum is 4 above it in the exponent.
    // While it stays, `fade` is 1, and the accumulator's rescale is skipped.
    Tile largest = amax(scores, 1), next = where((largest - top) * unit <= 4, top, largest);
    // Subtract before scaling. Otherwise the multiply would fuse with the subtraction, and with large scores the
    // rounding error that then remains would overflow exp2.
    Tile p = in.power((scores - next) * unit), fade = in.power((top - next) * unit);
    total = total * fade + sum(p, 1);
    acc = acc * fade + dot(tiles.kept(p, i, j).to(v.dtype()), load(V(j, 0)));
    top = next;
  }
  store(sequence.queries_of(out[part][b][h]).window({t.rows, width}, {first, 0}),
        in.compensated(acc) / maximum(total, smallest_normal(working)));
  if (weights) {
    Tensor own = sequence.queries_of((*weights)[part][b][h]);
    store(own.window({t.rows, 1}, {first, 0}), top);
    store(own.window({t.rows, 1}, {first, 1}), total);
  }
  if (!log_sum_exp) return;
  auto [rounded, lost] = log_sum_exp_of(top, total, unit, in.adds_mask());
  store(sequence.queries_of((*log_sum_exp)[b][h]).window({t.rows}, {first}), rounded.squeeze(1));
  if (remainder) store(sequence.queries_of((*remainder)[b][h]).window({t.rows}, {first}), lost.squeeze(1));
}

void join_parts_kernel(Tensor parts, Tensor weights, Tile unit, bool adds_mask, Tensor out,
                       const MaybeTensor& log_sum_exp, const MaybeTensor& remainder, int64_t count) {
  constexpr int64_t columns = 64;
  require(weights.size(0) == parts.size(0));
  // Even a result with no columns has a log-sum-exp.
  auto [b, h, i, j] = grid({out.size(0), out.size(1), out.size(2), maximum(ceil_div(out.size(3), columns), 1)});
  Tile tops = load(weights.tile({count, 1, 1, 1, 1}, {0, b, h, i, 0})), top = amax(tops, 0);
  Tile shares = load(weights.tile({count, 1, 1, 1, 1}, {0, b, h, i, 1})) * exp2((tops - top) * unit);
  Tile total = sum(shares, 0), mixed = sum(shares * load(parts.tile({count, 1, 1, 1, columns}, {0, b, h, i, j})), 0);
  store(out.tile({1, 1, 1, columns}, {b, h, i, j}),
        (mixed / maximum(total, smallest_normal(parts.dtype()))).squeeze(0));
  if (!log_sum_exp) return;
  std::array<Tile, 2> row = log_sum_exp_of(top, total, unit, adds_mask);
  when(j == 0, [&, b = b, h = h, i = i] {
    store(log_sum_exp->tile({1, 1, 1}, {b, h, i}), row[0].reshape({1, 1, 1}));
    if (remainder) store(remainder->tile({1, 1, 1}, {b, h, i}), row[1].reshape({1, 1, 1}));
  });
}

/// Replaces `x` (B,H,L,...) with a view in which each `group` heads are concatenated into one, if its strides allow.
bool join_heads(Array& x, int64_t group) {
  Shape shape = x.shape(), strides = x.strides();
  if (shape[2] > 1 && strides[1] != shape[2] * strides[2]) return false;
  if (shape[2] <= 1) strides[2] = strides[1];
  shape[1] /= group;
  shape[2] *= group;
  strides[1] *= group;
  x = x.as_strided(shape, strides);
  return true;
}

/// Grouped-query attention: query heads that share their keys run as one longer head, which reads those keys once. That
/// moves the queries, so it is only for calls in which nothing depends on their positions.
void join_heads(AttentionCall& call, AttentionResults& results) {
  if (call.q.size(1) == call.k.size(1) || call.rules.causal || call.seeds || call.query_starts) return;
  int64_t group = call.q.size(1) / call.k.size(1);
  if (group == 0) return;
  AttentionCall joined = call;
  AttentionResults written = results;
  if (!join_heads(joined.q, group) || !join_heads(written.out, group)) return;
  for (MaybeArray* each : {&joined.mask, &written.log_sum_exp, &written.remainder}) {
    if (*each && !join_heads(**each, group)) return;
  }
  joined.rules.mask_is_one_row = joined.mask && joined.mask->strides()[2] == 0;
  call = joined;
  results = written;
}

/// `x` as if it held `count` sequences of the average length, for planning only.
Array as_average_sequences(const Array& x, int64_t count) {
  Shape strides = x.strides();
  strides[0] = 0;
  return x.as_strided({x.size(0) * count, x.size(1), ceil_div(x.size(2), count), x.size(3)}, strides);
}

std::vector<AttentionPlan> plans_for(const AttentionCall& call) {
  // From the bottom right, a few queries see nearly all the keys.
  bool sees_half = call.rules.causal && !(call.rules.from_bottom_right && call.k.size(2) > call.q.size(2));
  int64_t count = call.query_starts ? std::max<int64_t>(call.query_starts->size(0) - 1, 1) : 1;
  auto average = [&](const Array& x) { return count == 1 ? x : as_average_sequences(x, count); };
  std::vector<AttentionPlan> plans = plan_attention(average(call.q), average(call.k), average(call.v), sees_half);
  // Three warpgroups have no registers to spare for a mask or for dropout's hash.
  if (call.mask || call.seeds) std::erase_if(plans, [](const AttentionPlan& plan) { return plan.tiling.rows > 128; });
  return plans;
}

void attend(const AttentionCall& call, const AttentionResults& results, const Stream& stream) {
  static const Kernel kernel(attention_kernel, "attention"), join_parts(join_parts_kernel, "join_parts");
  const auto& [out, log_sum_exp, remainder] = results;
  for (const AttentionPlan& plan : plans_for(call)) {
    MaybeArray slots = call.slots(false, plan.tiling.rows, stream);
    Shape shape = out.shape();
    shape.insert(shape.begin(), plan.splits);
    if (plan.splits == 1) {
      if (call.launch(kernel, stream, slots, out.broadcast_to(shape), std::nullopt, log_sum_exp, remainder,
                      plan.tiling))
        return;
      continue;
    }
    Array parts = scratch(shape, working_type(out.dtype()), out.device(), stream);
    shape.back() = 2;
    Array weights = scratch(shape, parts.dtype(), out.device(), stream);
    if (!call.launch(kernel, stream, slots, parts, weights, std::nullopt, std::nullopt, plan.tiling)) continue;
    auto join = [&](auto unit) {
      join_parts.on(stream)(parts, weights, unit, call.adds_mask(), results.out, results.log_sum_exp, results.remainder,
                            static_cast<int64_t>(std::bit_ceil<uint64_t>(plan.splits)));
    };
    return out.dtype() == f64 ? join(call.unit) : join(static_cast<float>(call.unit));
  }
  // No plan fits the chip's shared memory. The result's columns are independent, so each half of them can have a call
  // of its own with smaller tiles, at the price of working out the scores twice.
  int64_t width = call.v.size(3), half = padded_head(ceil_div(width, 2));
  if (half >= width) refuse("attention", "this GPU has too little shared memory for the heads of " + to_string(call.q));
  for (auto [start, count] : {std::pair{int64_t{0}, half}, {half, width - half}}) {
    AttentionCall narrower = call;
    narrower.v = call.v.narrow(3, start, count);
    attend(narrower, {out.narrow(3, start, count), log_sum_exp, remainder}, stream);
  }
}

}  // namespace

void attention_forward(const Array& q, const Array& k, const Array& v, const AttentionOptions& options,
                       const AttentionResults& results, const Stream& stream) {
  AttentionCall call(q, k, v, options);
  call.check(results);
  check_apart("attention", results.out, {{"q", q}, {"k", k}, {"v", v}});
  if (call.mask) check_apart("attention", results.out, {{"the mask", *call.mask}});
  if (results.log_sum_exp) {
    for (const Array* other : {&q, &k, &v, &results.out}) {
      if (overlap(*results.log_sum_exp, *other)) refuse("attention", "log_sum_exp overlaps q, k, v or out");
    }
  }
  AttentionResults written = results;
  join_heads(call, written);
  attend(call, written, stream);
}

void attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options, const Array& out,
               const Stream& stream) {
  attention_forward(q, k, v, options, {out, options.log_sum_exp, std::nullopt}, stream);
}

Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options, const Stream& stream) {
  Array out = Array::empty(attention_shape(q, k, v), q.dtype(), q.device());
  attention(q, k, v, options, out, stream);
  return out;
}

}  // namespace tegula::ops
