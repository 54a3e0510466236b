// A call of attention on the host: its arguments checked, and put in the form that its kernels take.
#pragma once

#include <cfloat>

#include "attention_scores.h"
#include "gradients.h"

namespace tegula::ops {

inline double largest_number(DType working) { return working == f64 ? DBL_MAX : FLT_MAX; }
inline double smallest_normal(DType working) { return working == f64 ? DBL_MIN : FLT_MIN; }

/// The shape of the result. It refuses `q`, `k` and `v` unless they fit together.
Shape attention_shape(const Array& q, const Array& k, const Array& v);

struct AttentionCall {
  AttentionCall(const Array& q, const Array& k, const Array& v, const AttentionOptions& options);

  bool adds_mask() const { return mask && is_float(mask->dtype()); }
  /// Refuses results of the wrong shape or type.
  void check(const AttentionResults& results) const;
  /// The table for a kernel whose blocks own tiles of so many queries or keys, if the sequences are packed.
  MaybeArray slots(bool owns_keys, int64_t tile_rows, const Stream& stream) const;

  /// Runs a kernel that starts with the members of `AttentionInputs`, unless it needs too much shared memory.
  template <class... Rest>
  [[nodiscard]] bool launch(const Kernel& kernel, const Stream& stream, const MaybeArray& table,
                            const Rest&... rest) const {
    auto with = [&](auto... numbers) {
      return kernel.on(stream).if_it_fits(q, k, v, mask, seeds, table, numbers..., rules, rest...);
    };
    if (q.dtype() == f64) return with(scale, unit, dropout);
    return with(static_cast<float>(scale), static_cast<float>(unit), static_cast<float>(dropout));
  }

  Array q, k, v;
  /// (B,H,L,S)
  MaybeArray mask;
  /// Only if something is dropped.
  MaybeArray seeds;
  /// Both or neither.
  MaybeArray query_starts, key_starts;
  double scale;
  /// A score times this is its weight's base-2 logarithm. It is positive. It includes the scale, so that the kernels
  /// multiply only once, unless a mask is added between the two.
  double unit;
  double dropout;
  ScoreRules rules;
};

}  // namespace tegula::ops
