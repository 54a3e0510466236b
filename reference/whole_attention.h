// Attention with every option, and its gradients, as plain loops in f64. It shares nothing with the kernels.
#pragma once

#include <vector>

#include "tegula/ops.h"

namespace tegula::reference {

/// Each is in row-major order. `dmask` is like the mask before it is broadcast.
struct WholeAttention {
  std::vector<double> out, log_sum_exp, dq, dk, dv, dmask;
};

/// `g` and `of_log_sum_exp` are the gradients of the two results. With dropout, `kept` (B,H,L,S) is 0 where a weight is
/// dropped. The mask, if any, has four axes.
WholeAttention whole_attention(const Array& q, const Array& k, const Array& v, const ops::AttentionOptions& options,
                               const Array& g, const Array& of_log_sum_exp, const std::vector<double>& kept = {});

}  // namespace tegula::reference
