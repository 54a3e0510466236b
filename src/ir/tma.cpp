#include "ir/tma.h"

#include <algorithm>

#include "support/numbers.h"

namespace tegula::ir {
namespace {

bool has_offset(const Builder& builder, const TmaWindow& window) {
  return builder.function.constant(window.offset) != Number{};
}

int64_t vector_elements(const Builder& builder, const TmaWindow& window) {
  return vector_bytes / size_of(builder.function.dtype(window.memory));
}

}  // namespace

bool tma_can_address(const ArgumentTraits& tensor) {
  return tensor.alignment == vector_bytes && !tensor.descends && !tensor.is_huge;
}

bool is_aligned_for_tma(int64_t divisor, DType dtype) { return divisor >= vector_bytes / size_of(dtype); }

bool tensor_cores_transpose(DType dtype) { return is_half(dtype); }

bool tma_can_feed_wgmma(const ArgumentTraits& tensor, int k_axis) {
  int last = tensor.rank - 1, inner = tensor.axes[last].stride == StrideKind::unit ? last : last - 1;
  if (!tma_can_address(tensor) || tensor.axes[inner].stride != StrideKind::unit) return false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (axis != inner && !is_aligned_for_tma(tensor.axes[axis].stride_divisor, tensor.dtype)) return false;
  }
  return inner == k_axis || tensor_cores_transpose(tensor.dtype);
}

bool is_matrix(const TmaWindow& window) {
  for (size_t rank = 2; rank < window.order.size(); ++rank) {
    if (window.extents[window.order[rank]] > 1) return false;
  }
  return window.order.size() >= 2;
}

bool is_always_usable(const Function& function, const TmaWindow& window) {
  return std::ranges::all_of(window.usable, [&](Value condition) { return function.range(condition).min == 1; });
}

Value add_tensor_map(Builder& builder, const TmaWindow& window, const SharedFormat& format, int64_t rows) {
  TensorMap map{window.memory, {}, {}, permuted(window.extents, window.order), format.row_bytes};
  for (int64_t axis : window.order) {
    map.sizes.push_back(window.sizes[axis]);
    if (axis != window.order[0]) map.strides.push_back(window.strides[axis]);
  }
  map.box[0] = format.panel_width();
  if (is_matrix(window)) map.box[1] = rows;
  if (has_offset(builder, window)) {
    map.sizes.push_back(builder.integer(narrow_limit));
    map.strides.push_back(builder.integer(vector_elements(builder, window)));
    map.box.push_back(1);
  }
  return builder.define(map, descriptor_type);
}

Values tma_coordinates(Builder& builder, const TmaWindow& window, Value along_row, Value rows_down) {
  auto clamped = [&](Value value) {
    return builder.apply(Code::max, builder.apply(Code::min, value, narrow_limit), -narrow_limit);
  };
  // If the window is not valid, put the box far out of bounds, where TMA loads zeros and stores nothing. That also
  // handles an empty tensor, whose map has to claim one element.
  Value exists = window.valid;
  for (Value size : window.sizes) exists = builder.both(exists, builder.apply(Code::less, {builder.integer(0), size}));
  Values at;
  for (int64_t axis : window.order) at.push_back(clamped(window.origins[axis]));
  Value& row = at[at.size() > 1 ? 1 : 0];
  row = builder.add(builder.select(exists, row, builder.integer(narrow_limit)), rows_down);
  at[0] = builder.add(at[0], along_row);
  if (has_offset(builder, window)) {
    int shift = std::countr_zero<uint64_t>(vector_elements(builder, window));
    at.push_back(clamped(builder.apply(Code::shift_right, window.offset, shift)));
  }
  for (Value& coordinate : at) coordinate = builder.cast(coordinate, i32);
  return at;
}

}  // namespace tegula::ir
