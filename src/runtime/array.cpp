#include "tegula/array.h"

#include <cstring>
#include <utility>

#include "ir/number.h"
#include "ir/signature.h"
#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::offset_range;
using detail::Storage;

/// Well inside the range that the compiler assumes of sizes and strides.
constexpr int64_t max_elements = ir::wide_limit / 16;

bool is_too_large(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > max_elements || product < -max_elements;
}

void check_shape(const Shape& shape) {
  if (shape.size() > ir::max_rank) fail("an array has at most ", ir::max_rank, " axes, not ", shape.size());
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 0) fail("the shape ", shape, " has a negative extent");
    if (is_too_large(count, extent)) fail("the shape ", shape, " has more than 2^52 elements");
    count *= std::max<int64_t>(extent, 1);
  }
}

void check_view(const Shape& shape, const Shape& strides) {
  check_shape(shape);
  if (strides.size() != shape.size()) fail("the strides ", strides, " do not match the shape ", shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_too_large(std::max<int64_t>(shape[axis], 1), strides[axis]))
      fail("the strides ", strides, " reach past 2^52 elements");
  }
}

int checked_axis(const Array& array, int axis) {
  if (axis < -array.rank() || axis >= array.rank()) fail(array, " has no axis ", axis);
  return axis < 0 ? axis + array.rank() : axis;
}

void copy_element(char* destination, DType to, const char* source, DType from) {
  if (from == to) {
    std::memcpy(destination, source, size_of(to));
  } else {
    write_number(destination, to, convert(ir::read_number(source, from), from, to));
  }
}

}  // namespace

Array::Array(std::shared_ptr<Storage> storage, DType dtype, Shape shape, Shape strides, Device device)
    : storage_(std::move(storage)),
      data_(storage_->begin()),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      device_(device) {}

Array Array::empty(const Shape& shape, DType dtype, Device device) {
  check_shape(shape);
  if (detail::Allocator* allocator = detail::Allocator::current(); allocator != nullptr && device != Device::meta())
    return allocator->allocate(shape, dtype, device);
  return {std::make_shared<Storage>(product(shape) * size_of(dtype), device), dtype, shape, dense_strides(shape),
          device};
}

Array Array::pinned(const Shape& shape, DType dtype, Device gpu) {
  check_shape(shape);
  auto storage = std::make_shared<Storage>(product(shape) * size_of(dtype), Device::cpu(), gpu);
  return {storage, dtype, shape, dense_strides(shape), Device::cpu()};
}

Array Array::zeros(const Shape& shape, DType dtype, Device device) {
  Array array = empty(shape, dtype, device);
  if (device != Device::meta())
    array.storage_->upload(std::vector<char>(array.storage_->bytes()).data(), array.storage_->bytes());
  return array;
}

Array Array::from_host(const void* values, size_t count, DType given, const Shape& shape, DType dtype, Device device) {
  check_shape(shape);
  if (static_cast<int64_t>(count) != product(shape)) fail(count, " values do not fill the shape ", shape);
  Array array = empty(shape, dtype, device);
  std::vector<char> converted(given == dtype ? 0 : array.storage_->bytes());
  for (size_t i = 0; i < count && given != dtype; ++i) {
    copy_element(&converted[i * size_of(dtype)], dtype, static_cast<const char*>(values) + i * size_of(given), given);
  }
  array.storage_->upload(given == dtype ? values : converted.data(), array.storage_->bytes());
  return array;
}

Array Array::wrap(void* data, DType dtype, Shape shape, Device device, Shape strides) {
  check_shape(shape);
  Shape steps = strides.empty() ? dense_strides(shape) : std::move(strides);
  check_view(shape, steps);
  auto [begin, end] = offset_range(shape, steps);
  if (data == nullptr && begin != end) fail("cannot wrap a null pointer as ", describe(dtype, shape));
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail("cannot wrap this pointer as ", dtype, ": it is not a multiple of ", size_of(dtype), " bytes");
  }
  auto* first = static_cast<char*>(data);
  auto storage = std::make_shared<Storage>(first + begin * size_of(dtype), (end - begin) * size_of(dtype), device);
  Array array(std::move(storage), dtype, std::move(shape), std::move(steps), device);
  array.data_ = first;
  return array;
}

int64_t Array::size(int axis) const { return shape_[checked_axis(*this, axis)]; }

int64_t Array::element_count() const { return product(shape_); }

void* Array::data() const {
  if (device_ == Device::sim()) storage_->assume_initialised();
  return data_;
}

Array Array::as_strided(Shape shape, Shape strides, int64_t offset) const {
  check_view(shape, strides);
  auto [begin, end] = offset_range(shape, strides);
  int64_t bytes = size_of(dtype_), before = data_ - storage_->begin();
  if (begin != end && (is_too_large(offset, 1) || before + (offset + begin) * bytes < 0 ||
                       before + (offset + end) * bytes > storage_->bytes())) {
    fail("a view of shape ", shape, " with strides ", strides, " at offset ", offset, " leaves the memory of ", *this);
  }
  Array view(storage_, dtype_, std::move(shape), std::move(strides), device_);
  if (begin != end) view.data_ = data_ + offset * bytes;
  return view;
}

Array Array::permute(const std::vector<int>& axes) const {
  Shape order;
  for (int axis : axes) order.push_back(checked_axis(*this, axis));
  if (!is_permutation(order, rank())) fail(order, " does not name each axis of ", *this, " once");
  return as_strided(permuted(shape_, order), permuted(strides_, order));
}

Array Array::narrow(int axis, int64_t start, int64_t length) const {
  axis = checked_axis(*this, axis);
  if (start < 0 || length < 0 || length > shape_[axis] - start) {
    fail(length, " elements from ", start, " do not fit axis ", axis, " of ", *this);
  }
  Shape shape = shape_;
  shape[axis] = length;
  return as_strided(shape, strides_, start * strides_[axis]);
}

Array Array::broadcast_to(const Shape& shape) const {
  if (broadcast_shapes(shape_, shape) != shape) fail(*this, " does not broadcast to ", shape);
  Shape strides(shape.size() - shape_.size());
  for (int axis = 0; axis < rank(); ++axis) strides.push_back(shape_[axis] == 1 ? 0 : strides_[axis]);
  return as_strided(shape, strides);
}

void Array::to_host(void* values, DType wanted) const {
  auto [begin, end] = offset_range(shape_, strides_);
  int64_t bytes = size_of(dtype_);
  if (begin == end || (wanted == dtype_ && strides_ == dense_strides(shape_)))
    return storage_->download(values, data_, end * bytes);
  const char* first = data_;
  std::optional<Storage> staged;
  if (device_.kind() == Device::Kind::cuda || device_ == Device::meta()) {
    staged.emplace((end - begin) * bytes, Device::cpu());
    storage_->download(staged->begin(), data_ + begin * bytes, staged->bytes());
    first = staged->begin() - begin * bytes;
  }
  auto* next = static_cast<char*>(values);
  Shape at(rank());
  do {
    copy_element(std::exchange(next, next + size_of(wanted)), wanted, first + dot_product(at, strides_) * bytes,
                 dtype_);
  } while (advance(at, shape_));
}

Array Array::to(Device device) const {
  if (device == Device::meta()) return empty(shape_, dtype_, device);
  bool is_on_host = device.kind() != Device::Kind::cuda;
  Array host = empty(shape_, dtype_, is_on_host ? device : Device::cpu());
  to_host(host.data(), dtype_);
  return is_on_host ? host : from_host(host.data(), element_count(), dtype_, shape_, dtype_, device);
}

std::string to_string(const Array& array) { return describe(array.dtype(), array.shape()); }

}  // namespace tegula
