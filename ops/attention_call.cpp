#include "attention_call.h"

#include <cmath>
#include <numbers>

namespace tegula::ops {
namespace {

constexpr int64_t largest_head = 256;

std::string described(const Shape& shape, DType dtype) { return to_string(Array::empty(shape, dtype, Device::meta())); }

Array broadcast_mask(const Array& mask, const Shape& scores) {
  if (mask.dtype() != boolean && !(is_float(mask.dtype()) && size_of(mask.dtype()) > 1))
    refuse("attention", "the mask must hold bools, or floats of 16 bits or more, but is " + to_string(mask));
  if (broadcast_shapes(mask.shape(), scores) != scores)
    refuse("attention", "the mask must broadcast to the scores' " + to_string(scores) + ", but is " + to_string(mask));
  return mask.broadcast_to(scores);
}

void check_dropout(const Array& q, const AttentionOptions& options) {
  bool is_a_chance = options.dropout >= 0 && options.dropout <= 1;
  if (!is_a_chance) refuse("attention", "dropout must be from 0 to 1, but is " + std::to_string(options.dropout));
  if (options.dropout == 0) return;
  Shape heads{q.size(0), q.size(1)};
  if (options.seeds && options.seeds->dtype() == i64 && options.seeds->shape() == heads) return;
  refuse("attention", "dropout needs seeds that are " + described(heads, i64) + ", one for each head, but got " +
                          (options.seeds ? to_string(*options.seeds) : "none"));
}

void check_starts(const Array& query_starts, const Array& key_starts) {
  for (const Array* starts : {&query_starts, &key_starts}) {
    if (starts->rank() != 1 || starts->size(0) < 1 || (starts->dtype() != i32 && starts->dtype() != i64)) {
      refuse("attention",
             "the starts of N packed sequences must be N + 1 numbers of i32 or i64, but are " + to_string(*starts));
    }
  }
  if (key_starts.size(0) == query_starts.size(0)) return;
  refuse("attention", "query_starts and key_starts must be equally long, but are " + to_string(query_starts) + " and " +
                          to_string(key_starts));
}

}  // namespace

Shape attention_shape(const Array& q, const Array& k, const Array& v) {
  auto demand = [&](bool holds, const char* rule) {
    if (holds) return;
    refuse("attention", rule + (", but q is " + to_string(q)) + ", k is " + to_string(k) + " and v is " + to_string(v));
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

AttentionCall::AttentionCall(const Array& q, const Array& k, const Array& v, const AttentionOptions& options)
    : q(q), k(k), v(v), dropout(options.dropout) {
  attention_shape(q, k, v);
  scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(q.size(3), 1)));
  if (!std::isfinite(scale)) refuse("attention", "the scale must be finite");
  if (options.from_bottom_right && !options.causal) refuse("attention", "from_bottom_right is only for a causal call");
  check_dropout(q, options);
  if (dropout > 0) seeds = options.seeds;
  if (options.mask) mask = broadcast_mask(*options.mask, {q.size(0), q.size(1), q.size(2), k.size(2)});
  if (options.query_starts) {
    if (mask) refuse("attention", "packed sequences take no mask");
    if (!options.key_starts && k.size(2) != q.size(2))
      refuse("attention",
             "packed sequences need key_starts too, since q is " + to_string(q) + " and k is " + to_string(k));
    query_starts = options.query_starts;
    key_starts = options.key_starts.value_or(*options.query_starts);
    check_starts(*options.query_starts, options.key_starts.value_or(*options.query_starts));
  } else if (options.key_starts) {
    refuse("attention", "key_starts needs query_starts");
  }

  // The unit must not be 0: a hidden score of -inf has to stay -inf, and 0 times it is NaN.
  unit = std::max((adds_mask() ? 1 : std::abs(scale)) * std::numbers::log2e, smallest_normal(working_type(q.dtype())));
  rules = {.causal = options.causal,
           .from_bottom_right = options.from_bottom_right,
           .negates = scale < 0 && !adds_mask(),
           .mask_is_one_row = mask && (q.size(2) == 1 || mask->strides()[2] == 0)};
  // From the bottom right, a lone query sees every key, and a square has the usual diagonal.
  if (rules.from_bottom_right && !query_starts && (q.size(2) == 1 || q.size(2) == k.size(2))) {
    rules.causal = q.size(2) > 1;
    rules.from_bottom_right = false;
  }
}

void AttentionCall::check(const AttentionResults& results) const {
  check_output("attention", results.out, q.dtype(), {q.size(0), q.size(1), q.size(2), v.size(3)});
  for (const MaybeArray* each : {&results.log_sum_exp, &results.remainder}) {
    if (!*each) continue;
    Shape rows{q.size(0), q.size(1), q.size(2)};
    DType working = working_type(q.dtype());
    if ((*each)->dtype() != working || (*each)->shape() != rows)
      refuse("attention", "log_sum_exp must be " + described(rows, working) + ", but is " + to_string(**each));
  }
}

MaybeArray AttentionCall::slots(bool owns_keys, int64_t tile_rows, const Stream& stream) const {
  if (!query_starts || !key_starts) return std::nullopt;
  return find_slots({*query_starts, q.size(2)}, {*key_starts, k.size(2)}, owns_keys, tile_rows, stream);
}

}  // namespace tegula::ops
