#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tegula/device.h"
#include "tegula/error.h"
#include "tegula/types.h"

namespace tegula {

namespace detail {
class Storage;
struct ArrayAccess;
}  // namespace detail

/// The host's handle to a strided array on some device: what a kernel receives as a `Tensor`. Copies and views share
/// the memory, which lives as long as any of them. Strides count elements.
///
/// Moving data to or from a GPU waits for its default stream. Freeing its memory waits for the whole GPU.
class Array {
 public:
  static Array empty(const Shape& shape, DType dtype, Device device);
  static Array zeros(const Shape& shape, DType dtype, Device device);
  /// An array on the device cpu in page-locked memory, which `gpu` can copy to and from asynchronously. If `gpu` is not
  /// a GPU, it is ordinary memory.
  static Array pinned(const Shape& shape, DType dtype, Device gpu);
  /// `values` in row-major order, converted to `dtype`.
  template <class T>
  static Array from(const std::vector<T>& values, const Shape& shape, DType dtype, Device device) {
    return from_host(values.data(), values.size(), dtype_of<T>(), shape, dtype, device);
  }
  /// Memory that stays the caller's. With no strides it is row-major.
  static Array wrap(void* data, DType dtype, Shape shape, Device device, Shape strides = {});

  /// Formats 1 to 3, in either order and either byte order. bf16, e4m3 and e5m2 are '<V2', '<V1' and '<f1', as
  /// ml_dtypes saves them.
  static Array read_npy(const std::string& path, Device device);
  /// If this fails, a file that was there stays as it was.
  void write_npy(const std::string& path) const;

  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// A negative axis counts from the end, here and below.
  int64_t size(int axis) const;
  int64_t element_count() const;
  /// The first element's address on its device.
  void* data() const;

  Array permute(const std::vector<int>& axes) const;
  Array narrow(int axis, int64_t start, int64_t length) const;
  Array broadcast_to(const Shape& shape) const;
  /// Any view within the same memory. `offset` counts from this array's first element.
  Array as_strided(Shape shape, Shape strides, int64_t offset = 0) const;

  /// A row-major copy.
  Array to(Device device) const;
  /// The elements in row-major order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values(element_count());
    to_host(values.data(), dtype_of<T>());
    return values;
  }

 private:
  friend struct detail::ArrayAccess;
  Array(std::shared_ptr<detail::Storage> storage, DType dtype, Shape shape, Shape strides, Device device);
  static Array from_host(const void* values, size_t count, DType given, const Shape& shape, DType dtype, Device device);
  void to_host(void* values, DType wanted) const;

  std::shared_ptr<detail::Storage> storage_;
  char* data_ = nullptr;
  DType dtype_;
  Shape shape_, strides_;
  Device device_;
};

/// Whether some byte belongs to both. Views that interleave without touching do not overlap.
bool overlap(const Array& a, const Array& b);

/// For choosing tiles: whether windows of the last two axes can reach a `dot` by TMA and wgmma on the array's device.
/// `k_axis` is the one of the two that the dot sums over.
bool is_fast_dot_operand(const Array& array, int k_axis);

/// "f32[3,4]"
std::string to_string(const Array& array);

}  // namespace tegula
