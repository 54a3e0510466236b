// What TMA, Hopper's Tensor Memory Accelerator, can copy, and how a `tma_window` becomes a tensor map and coordinates.
#pragma once

#include "ir/shared_format.h"

namespace tegula::ir {

/// Whether the argument starts at a multiple of 16 bytes, has no negative stride, and fits 32-bit coordinates.
bool tma_can_address(const ArgumentTraits& tensor);
/// Whether an offset or a stride with this known divisor is a whole number of TMA's 16 bytes.
bool is_aligned_for_tma(int64_t divisor, DType dtype);
/// Whether the tensor cores can read an operand whose stride of 1 is not along K.
bool tensor_cores_transpose(DType dtype);
/// All of those together, for windows of the last two axes of a whole argument.
bool tma_can_feed_wgmma(const ArgumentTraits& tensor, int k_axis);

/// A tensor map has at most five axes. One is kept for the offset: see `add_tensor_map`.
inline constexpr int max_window_rank = 4;
inline constexpr int64_t max_box_extent = 256;

/// Whether only the two fastest axes are longer than 1. Only such a window can be padded, or cut into several boxes.
bool is_matrix(const TmaWindow& window);
/// Whether the window is usable along every axis, whatever happens at run time.
bool is_always_usable(const Function& function, const TmaWindow& window);

/// Adds a tensor map whose box is one panel of `format` wide. For a matrix it is `rows` high, and otherwise as high as
/// the window. A window at an offset that varies, such as one of a batch, gets a further axis with a stride of 16
/// bytes, so that one map serves all offsets.
Value add_tensor_map(Builder& builder, const TmaWindow& window, const SharedFormat& format, int64_t rows);
/// The coordinates, fastest axis first, of the box that starts this far into the window's two fastest axes.
Values tma_coordinates(Builder& builder, const TmaWindow& window, Value along_row, Value rows_down);

}  // namespace tegula::ir
