// The peer for matrix products. It is loaded at run time, so the command builds and runs without it.
#pragma once

#include "tegula/stream.h"

namespace tegula::bench {

/// Into a row-major bf16 `c`, for a row-major `a`. bf16 operands go to cuBLAS, and e4m3 to cuBLASLt.
void cublas_matmul(const Array& a, const Array& b, const Array& c, const Stream& stream);

}  // namespace tegula::bench
