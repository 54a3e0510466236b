#include "cpu/tile_array.h"

#include <utility>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cpu {

int inner_axis(const Shape& shape) {
  auto axis = static_cast<int>(shape.size()) - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

TileArray TileArray::dense(std::string name, const ir::Type& type) {
  return {std::move(name), type, inner_axis(type.shape), dense_strides(type.shape), product(type.shape)};
}

TileArray TileArray::padded(std::string name, const ir::Type& type, int inner) {
  int64_t line = line_bytes / size_of(type.dtype), pitch = (ceil_div(type.shape[inner], line) | 1) * line;
  Shape strides = inner == 0 ? Shape{1, pitch} : Shape{pitch, 1};
  return {std::move(name), type, inner, strides, pitch * type.shape[1 - inner]};
}

std::string TileArray::element(const Coordinates& at) const {
  std::vector<std::string> terms;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (type.shape[axis] > 1) terms.push_back(strides[axis] == 1 ? at[axis] : cat(at[axis], " * ", strides[axis]));
  }
  return cat("tiles.", name, '[', terms.empty() ? "0" : tegula::joined(terms, " + "), ']');
}

}  // namespace tegula::cpu
