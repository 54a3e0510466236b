#include "pytorch.h"

#include <nanobind/stl/vector.h>
#include <algorithm>

#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::python::pytorch {
namespace {

struct Known {
  nb::handle tensor_type, dtypes, empty_like, new_empty_strided, dtype_keyword, increment_version;
  const ExchangeApi* api = nullptr;
} known;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object tuple_of(const Shape& numbers) {
  nb::object tuple = checked(PyTuple_New(std::ssize(numbers)));
  for (int i = 0; i < std::ssize(numbers); ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(numbers[i]));
  return tuple;
}

}  // namespace

void start(nb::handle module, const nb::list& dtypes) {
  nb::object tensor_type = module.attr("Tensor"),
             capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  bool is_offered = PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0;
  const auto* api = static_cast<const ExchangeApi*>(
      is_offered ? PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api") : nullptr);
  while (api != nullptr && api->major != 1) api = api->earlier;
  if (api == nullptr || api->describe == nullptr)
    fail("this PyTorch lacks DLPack's C exchange API; Tegula needs PyTorch 2.11 or later");
  known = {tensor_type.inc_ref(),
           dtypes.inc_ref(),
           nb::object(module.attr("empty_like")).release(),
           nb::object(tensor_type.attr("new_empty_strided")).release(),
           nb::make_tuple("dtype").release(),
           nb::object(module.attr("_C").attr("_increment_version")).release(),
           api};
}

bool is_tensor(nb::handle object) {
  if (known.api == nullptr && nb::hasattr(object, "__torch_function__")) nb::module_::import_("tegula._tensors");
  return known.api != nullptr &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(known.tensor_type.ptr())) != 0;
}

dltensor describe(nb::handle tensor) {
  dltensor view;
  if (known.api->describe(tensor.ptr(), &view) != 0) throw nb::python_error();
  return view;
}

std::optional<dltensor> try_to_describe(nb::handle tensor) {
  dltensor view;
  if (known.api->describe(tensor.ptr(), &view) == 0) return view;
  PyErr_Clear();
  return std::nullopt;
}

void mark_written(nb::handle tensor) { call(known.increment_version, nb::make_tuple(tensor)); }

Stream current_stream(Device device) {
  void* stream = nullptr;
  if (device.kind() == Device::Kind::cuda && known.api->current_stream(dlpack_cuda, device.ordinal(), &stream) != 0)
    throw nb::python_error();
  return Stream::wrap(stream);
}

Maker::Maker(nb::handle model, const Shape& shape, DType dtype) {
  dltensor view = describe(model);
  Shape strides = dense_strides(shape);
  if (view.dtype != encoded(dtype)) dtype_ = known.dtypes[static_cast<int>(dtype)];
  if (!dtype_.is_valid() && std::equal(shape.begin(), shape.end(), view.shape, view.shape + view.ndim) &&
      std::equal(strides.begin(), strides.end(), view.strides))
    return;
  sizes_ = tuple_of(shape);
  strides_ = tuple_of(strides);
}

nb::object Maker::operator()(nb::handle model) const {
  if (!sizes_.is_valid()) return call(known.empty_like, model);
  if (!dtype_.is_valid()) return call(known.new_empty_strided, model, sizes_, strides_);
  std::array arguments{model.ptr(), sizes_.ptr(), strides_.ptr(), dtype_.ptr()};
  return checked(PyObject_Vectorcall(known.new_empty_strided.ptr(), arguments.data(), 3, known.dtype_keyword.ptr()));
}

std::optional<Array> meta_array(nb::handle tensor) {
  if (!nb::cast<bool>(tensor.attr("is_meta"))) return std::nullopt;
  auto dtype = static_cast<DType>(nb::cast<int>(known.dtypes.attr("index")(tensor.attr("dtype"))));
  auto shape = nb::cast<Shape>(tensor.attr("shape")), strides = nb::cast<Shape>(tensor.attr("stride")());
  return meta_array(dtype, shape, strides, nb::cast<int64_t>(tensor.attr("storage_offset")()));
}

Array meta_array(DType dtype, const Shape& shape, const Shape& strides, int64_t offset) {
  return Array::empty({offset + detail::offset_range(shape, strides).second}, dtype, Device::meta())
      .as_strided(shape, strides, offset);
}

}  // namespace tegula::python::pytorch
