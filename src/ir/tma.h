// What TMA, Hopper's Tensor Memory Accelerator, can copy, and how a `tma_window` becomes a tensor map and coordinates.
#pragma once

#include "ir/builder.h"

namespace tegula::ir {

/// Whether the argument starts at a multiple of 16 bytes, has no negative stride, and fits 32-bit coordinates.
bool tma_can_address(const ArgumentTraits& tensor);
/// Whether an offset or a stride with this known divisor is a whole number of TMA's 16 bytes.
bool is_aligned_for_tma(int64_t divisor, DType dtype);
/// Whether the tensor cores can read an operand whose stride of 1 is not along K.
bool tensor_cores_transpose(DType dtype);
/// All of those together, for windows of the last two axes of a whole argument.
bool tma_can_feed_wgmma(const ArgumentTraits& tensor, int k_axis);

/// Adds a tensor map whose box is `rows` rows of `row_bytes`. A matrix at an offset that varies, such as one of a
/// batch, gets a third axis with a stride of 16 bytes, so that one map serves all offsets.
Value add_tensor_map(Builder& builder, const TmaWindow& window, int64_t row_bytes, int64_t rows);
/// The coordinates, fastest axis first, of the box that starts this far into the window.
Values tma_coordinates(Builder& builder, const TmaWindow& window, int64_t along_row, Value rows_down);

}  // namespace tegula::ir
