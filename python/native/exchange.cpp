#include "exchange.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::python {
namespace {

using detail::ArrayAccess;

struct Torch {
  nb::handle tensor_type, dtypes, empty_like, new_empty, dtype_keyword;
  const ExchangeApi* api = nullptr;
} torch;

bool is_from_torch(nb::handle object) { return torch.api != nullptr && PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch.tensor_type.ptr())) != 0; }

nb::dlpack::dtype encoded(DType dtype) {
  constexpr uint8_t signed_code = 0, unsigned_code = 1, float_code = 2, bfloat_code = 4, bool_code = 6, e4m3_code = 10, e5m2_code = 12;
  uint8_t code = is_signed(dtype) ? signed_code : is_unsigned(dtype) ? unsigned_code : dtype == boolean ? bool_code : dtype == bf16 ? bfloat_code
                 : dtype == e4m3 ? e4m3_code : dtype == e5m2 ? e5m2_code : float_code;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

Array wrapped(const void* data, nb::dlpack::dtype type, int32_t device_type, int32_t device_id, Shape shape, const int64_t* strides) {
  const auto* dtype = std::find_if(all_dtypes.begin(), all_dtypes.end(), [&](DType each) { return encoded(each) == type; });
  if (dtype == all_dtypes.end()) fail(type.code == 5 ? "complex numbers are" : "this element type is", " not supported");
  if (device_type > dlpack_pinned) fail("only arrays on the CPU or on a CUDA GPU are supported, and this one's DLPack device type is ", device_type);
  Device device = device_type == dlpack_cuda ? Device::cuda(device_id) : Device::cpu();
  Shape steps(strides, strides + (strides != nullptr ? shape.size() : 0));
  // CuPy divides a negative stride in bytes as if it were unsigned.
  for (int64_t& step : steps) step = static_cast<int64_t>(static_cast<uint64_t>(step) * size_of(*dtype)) / size_of(*dtype);
  return Array::wrap(const_cast<void*>(data), *dtype, std::move(shape), device, std::move(steps));
}

PyObject* new_empty(nb::handle model, const Shape& shape, DType dtype, bool is_models_type) {
  nb::object sizes = nb::steal(PyTuple_New(std::ssize(shape))), wanted = torch.dtypes[static_cast<int>(dtype)];
  for (int axis = 0; axis < std::ssize(shape); ++axis) PyTuple_SET_ITEM(sizes.ptr(), axis, PyLong_FromLongLong(shape[axis]));
  std::array arguments{model.ptr(), sizes.ptr(), wanted.ptr()};
  return PyObject_Vectorcall(torch.new_empty.ptr(), arguments.data(), 2, is_models_type ? nullptr : torch.dtype_keyword.ptr());
}

}  // namespace

void use_torch(nb::handle module, const nb::list& dtypes) {
 nb::object tensor_type = module.attr("Tensor");
  nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0 ? PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api") : nullptr);
  while (api != nullptr && api->major != 1) api = api->earlier;
  if (api == nullptr || api->describe == nullptr) fail("this PyTorch lacks DLPack's C exchange API; Tegula needs PyTorch 2.11 or later");
  torch = {tensor_type.inc_ref(), dtypes.inc_ref(), nb::object(module.attr("empty_like")).release(), nb::object(tensor_type.attr("new_empty")).release(), nb::make_tuple("dtype").release(), api};
}

Array Exchange::take_from_torch(nb::handle tensor) {
  dltensor view;
  if (torch.api->describe(tensor.ptr(), &view) != 0) throw nb::python_error();
  Array array = wrapped(static_cast<char*>(view.data) + view.byte_offset, view.dtype, view.device.device_type, view.device.device_id, {view.shape, view.shape + view.ndim}, view.strides);
  if (first_from_torch_.is_valid()) return array;
  first_from_torch_ = tensor;
  torch_dtype_ = array.dtype();
  int64_t packed = 1;
  for (int axis = array.rank(); axis-- > 0 && packed > 0;) packed = array.strides()[axis] == packed ? packed * array.shape()[axis] : 0;
  if (packed > 0) dense_shape_ = array.shape();
  void* stream = nullptr;
  if (view.device.device_type == dlpack_cuda && torch.api->current_stream(dlpack_cuda, view.device.device_id, &stream) != 0) throw nb::python_error();
  stream_ = Stream::wrap(stream);
  return array;
}

Array Exchange::take(nb::handle object) {
  if (!first_.is_valid()) first_ = object;
  if (torch.api == nullptr && nb::hasattr(object, "__torch_function__")) nb::module_::import_("tegula._exchange").attr("use_torch")();
  if (is_from_torch(object)) return take_from_torch(object);
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> view;
  bool is_writable = nb::try_cast(object, writable, false);
  if (is_writable) view = nb::ndarray<nb::ro>(writable);
  if (!is_writable && !nb::try_cast(object, view, false))
    throw nb::type_error(cat("expected a tensor or an array of numbers that supports DLPack, not ", nb::inst_name(object).c_str()).c_str());
  Array array = wrapped(view.data(), view.dtype(), view.device_type(), view.device_id(), {view.shape_ptr(), view.shape_ptr() + view.ndim()}, view.stride_ptr());
  borrowed_.push_back(view);
  if (!is_writable) read_only_.push_back(&ArrayAccess::storage(array));
  if (array.device().kind() == Device::Kind::cuda) foreign_gpu_ = array.device();
  return array;
}

bool Exchange::is_read_only(const Array& array) const { return std::count(read_only_.begin(), read_only_.end(), &ArrayAccess::storage(array)) > 0; }

Array Exchange::allocate(const Shape& shape, DType dtype, Device device) {
  if (!first_from_torch_.is_valid()) {
    auto storage = std::make_shared<detail::Storage>(product(shape) * size_of(dtype), device);
    Array array = Array::wrap(storage->begin(), dtype, shape, device);
    ArrayAccess::storage(array).release_with([storage] {});
    return array;
  }
  nb::gil_scoped_acquire locked;
  // PyTorch takes longer to read a shape than to allocate.
  nb::object tensor = nb::steal(dtype == torch_dtype_ && shape == dense_shape_ ? PyObject_CallOneArg(torch.empty_like.ptr(), first_from_torch_.ptr())
                                                                               : new_empty(first_from_torch_, shape, dtype, dtype == torch_dtype_));
  if (!tensor.is_valid()) throw nb::python_error();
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
  nb::ndarray<nb::array_api> exported(array.data(), shape.size(), shape.data(), owner, array.strides().data(), encoded(array.dtype()),
                                      is_on_gpu ? dlpack_cuda : dlpack_cpu, array.device().ordinal());
  return nb::module_::import_("tegula._exchange").attr("like")(first_, exported);
}

}  // namespace tegula::python
