// Attention's backward pass on the host: which kernels run, and the memory between them.
#include "attention_gradient_kernels.h"

namespace tegula::ops {
namespace {

void scaled_copy_kernel(Tensor x, Tile factor, Tensor out, const Shape& tile) {
  require_same_shape(x, out);
  Tiles X = x.tiles(tile);
  std::vector<Tile> at = grid(X);
  store(out.tiles(tile)(at), load(X(at)) * factor.to(x.dtype()));
}

void scaled_copy(const Array& x, double factor, const Array& out, const Stream& stream) {
  static const Kernel kernel(scaled_copy_kernel, "scaled_copy");
  std::vector<Array> flat = with_fewest_axes({&x, &out});
  kernel.on(stream)(flat[0], factor, flat[1], grown(Shape(flat[1].rank(), 1), flat[1].shape(), 2048));
}

/// One number for each query, in rows that start at multiples of 16 bytes, as TMA needs.
Array scratch_for_rows(const Array& q, const Stream& stream) {
  Shape padded{q.size(0), q.size(1), ceil_div(q.size(2), 4) * 4};
  return scratch(padded, working_type(q.dtype()), q.device(), stream).narrow(2, 0, q.size(2));
}

class AttentionBackward {
 public:
  /// Queues the kernel of the rows' terms, which also clears `dq_sums`.
  AttentionBackward(const AttentionCall& call, const AttentionResults& results, const Array& g,
                    const MaybeArray& of_log_sum_exp, const MaybeArray& dq_sums, const Stream& stream)
      : call_(call),
        stream_(stream),
        g_(g),
        offsets_(scratch_for_rows(call.q, stream)),
        deltas_(scratch_for_rows(call.q, stream)),
        remainder_(results.remainder) {
    static const Kernel kernel(row_terms_kernel, "attention_row_terms");
    // The gradient of a sum, for one, has strides of 0, and would keep every product from wgmma.
    MaybeArray dense_g;
    if (has_fast_operands(call) && !is_fast_dot_operand(g, 3))
      dense_g = scratch(g.shape(), g.dtype(), g.device(), stream);
    kernel.on(stream)(results.out, g, results.log_sum_exp, of_log_sum_exp, call.adds_mask(), offsets_, deltas_, dq_sums,
                      dense_g);
    g_ = dense_g.value_or(g);
  }

  void for_keys(const MaybeArray& dq_sums, const MaybeArray& dk, const MaybeArray& dv) const {
    static const Kernel kernel(key_gradients_kernel, "attention_key_gradients");
    with_first_tiling_that_fits(true, [&](const GradientTiling& tiling) {
      int64_t parts = blocks_per_group(call_, tiling.owned);
      bool has_one_head = parts * call_.k.size(1) == call_.q.size(1);
      MaybeArray dk_parts = parts_of(dk, parts), dv_parts = parts_of(dv, parts);
      if (!launch(kernel, true, tiling, has_one_head, dq_sums, dk_parts, dv_parts)) return false;
      if (parts == 1) return true;
      if (dk && dk_parts) add_parts(*dk_parts, *dk);
      if (dv && dv_parts) add_parts(*dv_parts, *dv);
      return true;
    });
  }

  void for_queries(const Array& dq) const {
    static const Kernel kernel(query_gradients_kernel, "attention_query_gradients");
    with_first_tiling_that_fits(false, [&](const GradientTiling& tiling) { return launch(kernel, false, tiling, dq); });
  }

  void for_mask(const Array& dmask) const {
    static const Kernel kernel(mask_gradients_kernel, "attention_mask_gradients");
    with_first_tiling_that_fits(false, [&](const GradientTiling& tiling) {
      return launch(kernel, false, tiling, dmask.size(2) == 1, dmask.size(3) == 1, dmask);
    });
  }

 private:
  template <class... Rest>
  bool launch(const Kernel& kernel, bool owns_keys, const GradientTiling& tiling, const Rest&... rest) const {
    MaybeArray slots = call_.slots(owns_keys, tiling.owned, stream_);
    return call_.launch(kernel, stream_, slots, g_, offsets_, deltas_, remainder_, tiling, rest...);
  }

  void with_first_tiling_that_fits(bool owns_keys, const std::function<bool(const GradientTiling&)>& attempt) const {
    for (const GradientTiling& tiling : gradient_tilings(call_, owns_keys)) {
      if (attempt(tiling)) return;
    }
    refuse("attention", "this GPU has too little shared memory for the gradients of " + to_string(call_.q));
  }

  /// Where the blocks write a gradient of which each has only a part.
  MaybeArray parts_of(const MaybeArray& whole, int64_t parts) const {
    if (!whole || parts == 1) return whole;
    Shape shape = whole->shape();
    shape[1] *= parts;
    return scratch(shape, working_type(whole->dtype()), whole->device(), stream_);
  }

  void add_parts(const Array& parts, const Array& whole) const {
    int64_t heads = whole.size(0) * whole.size(1), count = parts.size(1) / whole.size(1);
    int64_t head = whole.size(2) * whole.size(3);
    sum_middle(parts.as_strided({heads, count, head}, {count * head, head, 1}),
               whole.as_strided({heads, head}, {head, 1}), stream_);
  }

  const AttentionCall& call_;
  const Stream& stream_;
  Array g_, offsets_, deltas_;
  MaybeArray remainder_;
};

}  // namespace

void attention_backward(const Array& q, const Array& k, const Array& v, const AttentionOptions& options,
                        const AttentionResults& results, const Array& g, const MaybeArray& of_log_sum_exp,
                        bool repeatable, const AttentionGradients& gradients, const Stream& stream) {
  AttentionCall call(q, k, v, options);
  call.check(results);
  if (!results.log_sum_exp || results.remainder.has_value() != call.adds_mask())
    refuse("attention", "the backward pass needs the log-sum-exp, and its remainder just if the mask holds floats");
  const auto& [dq, dk, dv, dmask] = gradients;
  if (q.size(0) * q.size(1) * q.size(2) * k.size(2) == 0) {
    for (const MaybeArray& each : {MaybeArray(dq), MaybeArray(dk), MaybeArray(dv), dmask}) {
      if (each) fill_with_zeros(*each, stream);
    }
    return;
  }
  // Adding dq by atomics saves two products of seven. On the CPU the atomics would cost more than those.
  bool adds_dq = !repeatable && holds_both_sums(call) && q.device() != Device::cpu();
  DType working = working_type(q.dtype());
  MaybeArray dq_sums;
  if (adds_dq) dq_sums = q.dtype() == working ? dq : scratch(q.shape(), working, q.device(), stream);

  AttentionBackward backward(call, results, g, of_log_sum_exp, dq_sums, stream);
  if (holds_both_sums(call)) {
    backward.for_keys(dq_sums, dk, dv);
  } else {
    backward.for_keys(std::nullopt, dk, std::nullopt);
    backward.for_keys(std::nullopt, std::nullopt, dv);
  }
  if (dq_sums) {
    scaled_copy(*dq_sums, call.scale, dq, stream);
  } else {
    backward.for_queries(dq);
  }
  if (dmask) backward.for_mask(*dmask);
}

}  // namespace tegula::ops
