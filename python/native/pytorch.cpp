#include "pytorch.h"

#include <nanobind/stl/vector.h>
#include <algorithm>

#include "runtime/storage.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::python::pytorch {
namespace {

struct Known {
  nb::handle tensor_type, dtypes, empty_like, new_empty, dtype_keyword;
  const ExchangeApi* api = nullptr;
} known;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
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
           nb::object(tensor_type.attr("new_empty")).release(),
           nb::make_tuple("dtype").release(),
           api};
}

bool is_tensor(nb::handle object) {
  if (known.api == nullptr && nb::hasattr(object, "__torch_function__"))
    nb::module_::import_("tegula._exchange").attr("use_torch")();
  return known.api != nullptr &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(known.tensor_type.ptr())) != 0;
}

dltensor describe(nb::handle tensor) {
  dltensor view;
  if (known.api->describe(tensor.ptr(), &view) != 0) throw nb::python_error();
  return view;
}

bool is_dense_like(const dltensor& view, const Shape& shape, DType dtype) {
  Shape strides = dense_strides(shape);
  return view.dtype == encoded(dtype) && std::equal(shape.begin(), shape.end(), view.shape, view.shape + view.ndim) &&
         std::equal(strides.begin(), strides.end(), view.strides);
}

Stream current_stream(Device device) {
  void* stream = nullptr;
  if (device.kind() == Device::Kind::cuda && known.api->current_stream(dlpack_cuda, device.ordinal(), &stream) != 0)
    throw nb::python_error();
  return Stream::wrap(stream);
}

nb::object empty_like(nb::handle model) { return checked(PyObject_CallOneArg(known.empty_like.ptr(), model.ptr())); }

nb::object new_empty(nb::handle model, const Shape& shape, DType dtype) {
  nb::object sizes = checked(PyTuple_New(std::ssize(shape))), wanted = known.dtypes[static_cast<int>(dtype)];
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    PyTuple_SET_ITEM(sizes.ptr(), axis, PyLong_FromLongLong(shape[axis]));
  std::array arguments{model.ptr(), sizes.ptr(), wanted.ptr()};
  return checked(PyObject_Vectorcall(known.new_empty.ptr(), arguments.data(), 2, known.dtype_keyword.ptr()));
}

std::optional<Array> meta_array(nb::handle tensor) {
  if (!nb::cast<bool>(tensor.attr("is_meta"))) return std::nullopt;
  auto dtype = static_cast<DType>(nb::cast<int>(known.dtypes.attr("index")(tensor.attr("dtype"))));
  auto shape = nb::cast<Shape>(tensor.attr("shape")), strides = nb::cast<Shape>(tensor.attr("stride")());
  auto offset = nb::cast<int64_t>(tensor.attr("storage_offset")());
  return Array::empty({offset + detail::offset_range(shape, strides).second}, dtype, Device::meta())
      .as_strided(shape, strides, offset);
}

}  // namespace tegula::python::pytorch
