#include "common.h"

#include <algorithm>
#include <cstdlib>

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

void check_apart(const char* operation, const Array& out, std::initializer_list<NamedInput> inputs) {
  for (const auto& [name, array] : inputs) {
    if (overlap(out, array))
      refuse(operation, "out overlaps " + std::string(name) + ", and this operation cannot work in place");
  }
}

std::vector<Array> with_fewest_axes(std::initializer_list<const Array*> arrays, int kept) {
  const Array& model = **std::rbegin(arrays);
  auto stride_of = [&](const Array* array, int axis) {
    axis -= model.rank() - array->rank();
    return axis < 0 || array->shape()[axis] == 1 ? 0 : array->strides()[axis];
  };
  auto is_slower = [&](int a, int b) { return std::abs(model.strides()[a]) > std::abs(model.strides()[b]); };
  int free_axes = model.rank() - kept;
  std::vector<int> axes;
  axes.reserve(model.rank());
  for (int axis = 0; axis < free_axes; ++axis) {
    if (model.shape()[axis] != 1) axes.insert(std::upper_bound(axes.begin(), axes.end(), axis, is_slower), axis);
  }
  for (int axis = free_axes; axis < model.rank(); ++axis) axes.push_back(axis);

  // Each run of axes that is packed in every array keeps only its last one, with the extent of them all.
  Shape shape;
  for (int axis : axes) {
    auto continues = [&](const Array* array) {
      return stride_of(array, axes[shape.size() - 1]) == stride_of(array, axis) * model.shape()[axis];
    };
    if (shape.empty() || axis >= free_axes || !std::all_of(arrays.begin(), arrays.end(), continues)) shape.push_back(1);
    shape.back() *= model.shape()[axis];
    axes[shape.size() - 1] = axis;
  }
  std::vector<Array> views;
  views.reserve(arrays.size());
  for (const Array* array : arrays) {
    Shape strides(std::max<size_t>(shape.size(), 1));
    for (size_t i = 0; i < shape.size(); ++i) strides[i] = stride_of(array, axes[i]);
    views.push_back(array->as_strided(shape.empty() ? Shape{1} : shape, std::move(strides)));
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

void require_same_shape(const Tensor& a, const Tensor& b) {
  for (int axis = 0; axis < a.rank(); ++axis) require(b.size(axis) == a.size(axis));
}

void along_chunks(const Tile& count, bool is_one, const std::function<void(const Tile&)>& body) {
  if (is_one) return body(zeros({}, i64));
  for (Tile index : range(count)) body(index);
}

}  // namespace tegula::ops
