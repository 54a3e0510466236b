// Calls that reach the shipped operations' kernels, on arrays with no memory.
#pragma once

#include "tegula/types.h"

namespace tegula {

/// For a float type of 16 bits or more.
void call_each_forward_kernel(DType dtype);
void call_each_backward_kernel(DType dtype);
void call_attention_backward(DType dtype, int64_t head, bool has_mask);

}  // namespace tegula
