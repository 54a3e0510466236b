// The peer for matrix products. It is loaded at run time, so the command builds and runs without it.
#pragma once

#include "tegula/stream.h"

namespace tegula::bench {

/// Into a row-major `c`. `a` and `c` may have one axis of batches, and `b` too. If only `b` lacks it, the batches
/// become more rows, as in PyTorch. e4m3 goes to cuBLASLt, which takes only `x @ W.T`, and gives bf16.
void cublas_matmul(const Array& a, const Array& b, const Array& c, const Stream& stream, bool tf32 = false);

}  // namespace tegula::bench
