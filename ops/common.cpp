#include "common.h"

#include <algorithm>

namespace tegula::ops {

void refuse(const char* operation, const std::string& problem) { throw Error(operation + (": " + problem)); }

void check_float(const char* operation, const char* name, const Array& array) {
  if (!is_float(array.dtype())) refuse(operation, name + (" must hold floats, but is " + to_string(array)));
}

void check_output(const char* operation, const Array& out, DType dtype, const Shape& shape) {
  if (out.dtype() == dtype && out.shape() == shape) return;
  refuse(operation,
         "out must be " + to_string(Array::empty(shape, dtype, Device::meta())) + ", but is " + to_string(out));
}

std::vector<Array> with_fewest_axes(const std::vector<Array>& arrays, int kept) {
  const Shape& full = arrays[0].shape();
  int rank = arrays[0].rank();
  Shape shape;
  std::vector<Shape> strides(arrays.size());
  for (int axis = 0; axis < rank; ++axis) {
    bool may_go = axis < rank - kept, merges = may_go && !shape.empty();
    if (may_go && full[axis] == 1) continue;
    for (size_t i = 0; i < arrays.size(); ++i)
      merges = merges && strides[i].back() == arrays[i].strides()[axis] * full[axis];
    if (!merges) shape.push_back(1);
    shape.back() *= full[axis];
    for (size_t i = 0; i < arrays.size(); ++i) {
      strides[i].resize(shape.size());
      strides[i].back() = arrays[i].strides()[axis];
    }
  }
  std::vector<Array> views;
  for (size_t i = 0; i < arrays.size(); ++i) {
    views.push_back(shape.empty() ? arrays[i].as_strided({1}, {1}) : arrays[i].as_strided(shape, strides[i]));
  }
  return views;
}

int64_t covering(int64_t size, int64_t limit) {
  int64_t extent = 1;
  while (extent < size && 2 * extent <= limit) extent *= 2;
  return extent;
}

Shape grown(Shape tile, const Shape& shape, int64_t elements) {
  for (int64_t extent : tile) elements /= extent;
  for (size_t axis = tile.size(); axis-- > 0;) {
    int64_t factor = covering(ceil_div(shape[axis], tile[axis]), elements);
    tile[axis] *= factor;
    elements /= factor;
  }
  return tile;
}

}  // namespace tegula::ops
