// For kernels that treat a tensor of any rank and strides as one row of elements.
#pragma once

#include "language/trace.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {

inline constexpr const char* another_size =
    "this gradient was derived for another value of a size that the kernel reads as a constant";

/// The kernel's argument at this position.
inline Tensor tensor_at(int position) {
  detail::Trace& trace = *detail::Trace::current();
  return trace.wrap(trace.tensor_argument(position));
}

inline Tile element_count(const Tensor& tensor) {
  Tile count = full({}, 1, i64);
  for (int axis = 0; axis < tensor.rank(); ++axis) count = count * tensor.size(axis);
  return count;
}

/// The coordinates of these elements, counted in row-major order. Past the last element, the first is outside.
inline std::vector<Operand> coordinates_of(const Tensor& tensor, Tile numbers) {
  std::vector<Operand> coordinates;
  for (int axis = tensor.rank(); axis-- > 0; numbers = numbers / tensor.size(axis))
    coordinates.insert(coordinates.begin(), axis == 0 ? numbers : numbers % tensor.size(axis));
  return coordinates;
}

/// The argument's elements from `index` times `width` on.
inline Window flat_tile(int position, int64_t width, const Tile& index) {
  const ir::ArgumentTraits& traits = detail::Trace::current()->function.signature.arguments[position];
  bool is_dense = true;
  for (int axis = 0; axis < traits.rank; ++axis) {
    ir::StrideKind kind = traits.axes[axis].stride;
    is_dense = is_dense && kind == (axis + 1 == traits.rank ? ir::StrideKind::unit : ir::StrideKind::packed);
  }
  Tensor tensor = tensor_at(position);
  if (!is_dense) return tensor.at(coordinates_of(tensor, index * width + arange(width)));
  return tensor.data().view({element_count(tensor)}, {1}).tile({width}, {index});
}

}  // namespace tegula::autodiff
