// PyTorch, through DLPack's C exchange API and a few of its Python functions. Nothing here is built against it.
#pragma once

#include "dlpack.h"
#include "tegula/array.h"
#include "tegula/stream.h"

namespace tegula::python {

namespace nb = nanobind;

namespace pytorch {

/// Calls a function with less work than nanobind's call operator does.
template <class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  // The callee may use the slot before the arguments, which saves a bound method from copying them.
  std::array<PyObject*, sizeof...(Arguments) + 1> slots{nullptr, arguments.ptr()...};
  PyObject* result = PyObject_Vectorcall(function.ptr(), slots.data() + 1,
                                         sizeof...(Arguments) | PY_VECTORCALL_ARGUMENTS_OFFSET, nullptr);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// `dtypes` is in the order of DType.
void start(nb::handle module, const nb::list& dtypes);
bool is_tensor(nb::handle object);

dltensor describe(nb::handle tensor);
std::optional<dltensor> try_to_describe(nb::handle tensor);
/// Tells autograd that a tensor has changed, so that a backward pass which saved the old values fails.
void mark_written(nb::handle tensor);
inline char* address_of(const dltensor& view) { return static_cast<char*>(view.data) + view.byte_offset; }
Stream current_stream(Device device);

/// Makes dense tensors of one shape and type, on the device of a model, by the quickest call that does so.
class Maker {
 public:
  /// Later models must have the shape, the strides and the type of this one.
  Maker(nb::handle model, const Shape& shape, DType dtype);
  nb::object operator()(nb::handle model) const;

 private:
  /// Each is null where the model's own will do, since PyTorch takes long to read an argument.
  nb::object sizes_, strides_, dtype_;
};

/// An array like it with no memory, if it is on PyTorch's device meta.
std::optional<Array> meta_array(nb::handle tensor);
Array meta_array(DType dtype, const Shape& shape, const Shape& strides, int64_t offset);

}  // namespace pytorch

}  // namespace tegula::python
