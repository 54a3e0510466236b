#include "exchange.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::python {
namespace {

using detail::ArrayAccess;

Array wrapped(const void* data, nb::dlpack::dtype type, int32_t device_type, int32_t device_id, Shape shape,
              const int64_t* strides) {
  const auto* dtype =
      std::find_if(all_dtypes.begin(), all_dtypes.end(), [&](DType each) { return encoded(each) == type; });
  if (dtype == all_dtypes.end())
    fail(type.code == 5 ? "complex numbers are" : "this element type is", " not supported");
  if (device_type > dlpack_pinned)
    fail("only arrays on the CPU or on a CUDA GPU are supported, and this one's DLPack device type is ", device_type);
  Device device = device_type == dlpack_cuda ? Device::cuda(device_id) : Device::cpu();
  Shape steps(strides, strides + (strides != nullptr ? shape.size() : 0));
  // CuPy divides a negative stride in bytes as if it were unsigned.
  for (int64_t& step : steps)
    step = static_cast<int64_t>(static_cast<uint64_t>(step) * size_of(*dtype)) / size_of(*dtype);
  return Array::wrap(const_cast<void*>(data), *dtype, std::move(shape), device, std::move(steps));
}

}  // namespace

Array Exchange::placed(const Array& array) const {
  if (host_ != Device::sim()) return array;
  if (array.device() != Device::cpu()) fail("the simulator takes arrays on the CPU, not on ", array.device());
  return Array::wrap(array.data(), array.dtype(), array.shape(), *host_, array.strides());
}

Array Exchange::take_from_torch(nb::handle tensor) {
  dltensor view = pytorch::describe(tensor);
  Array array = wrapped(pytorch::address_of(view), view.dtype, view.device.device_type, view.device.device_id,
                        {view.shape, view.shape + view.ndim}, view.strides);
  if (first_from_torch_.is_valid()) return array;
  first_from_torch_ = tensor;
  stream_ = pytorch::current_stream(array.device());
  return array;
}

Array Exchange::take(nb::handle object) {
  if (!first_.is_valid()) first_ = object;
  if (pytorch::is_tensor(object)) {
    std::optional<Array> shape_only = host_ == Device::meta() ? pytorch::meta_array(object) : std::nullopt;
    return shape_only ? *shape_only : placed(take_from_torch(object));
  }
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> view;
  bool is_writable = nb::try_cast(object, writable, false);
  if (is_writable) view = nb::ndarray<nb::ro>(writable);
  if (!is_writable && !nb::try_cast(object, view, false))
    throw nb::type_error(
        cat("expected a tensor or an array of numbers that supports DLPack, not ", nb::inst_name(object).c_str())
            .c_str());
  Array array = wrapped(view.data(), view.dtype(), view.device_type(), view.device_id(),
                        {view.shape_ptr(), view.shape_ptr() + view.ndim()}, view.stride_ptr());
  array = placed(array);
  borrowed_.push_back(view);
  if (!is_writable) read_only_.push_back(&ArrayAccess::storage(array));
  if (array.device().kind() == Device::Kind::cuda) foreign_gpu_ = array.device();
  return array;
}

bool Exchange::is_read_only(const Array& array) const {
  return std::count(read_only_.begin(), read_only_.end(), &ArrayAccess::storage(array)) > 0;
}

Array Exchange::allocate(const Shape& shape, DType dtype, Device device) {
  if (!first_from_torch_.is_valid()) {
    auto storage = std::make_shared<detail::Storage>(product(shape) * size_of(dtype), device);
    Array array = Array::wrap(storage->begin(), dtype, shape, device);
    ArrayAccess::storage(array).release_with([storage] {});
    return array;
  }
  nb::gil_scoped_acquire locked;
  nb::object tensor = pytorch::new_empty(first_from_torch_, shape, dtype);
  Array array = take_from_torch(tensor);
  allocated_.emplace_back(&ArrayAccess::storage(array), tensor);
  return array;
}

void Exchange::finish() const {
  if (foreign_gpu_) foreign_gpu_->synchronize();
}

nb::object Exchange::give(const Array& array) const {
  for (const auto& [storage, tensor] : allocated_) {
    if (storage == &ArrayAccess::storage(array)) return tensor;
  }
  nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  bool is_on_gpu = array.device().kind() == Device::Kind::cuda;
  nb::ndarray<nb::array_api> exported(array.data(), shape.size(), shape.data(), owner, array.strides().data(),
                                      encoded(array.dtype()), is_on_gpu ? dlpack_cuda : dlpack_cpu,
                                      array.device().ordinal());
  return nb::module_::import_("tegula._exchange").attr("like")(first_, exported);
}

}  // namespace tegula::python
