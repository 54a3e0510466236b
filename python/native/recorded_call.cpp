#include "recorded_call.h"

#include <utility>

namespace tegula::python {
namespace {

/// It cannot travel among the arguments, where autograd would take it for an input.
thread_local PyObject* result_to_record = nullptr;

PyObject* hand_over_result(PyObject* save, PyObject* given) {
  PyObject* result = result_to_record;
  if (result == nullptr || PyTuple_Size(given) < 1) {
    PyErr_SetString(PyExc_RuntimeError, "only Tegula's own operations can apply this function");
    return nullptr;
  }
  nb::object arguments = nb::steal(PyTuple_GetSlice(given, 1, PyTuple_Size(given)));
  if (!arguments.is_valid()) return nullptr;
  std::array passed{PyTuple_GetItem(given, 0), arguments.ptr(), result};
  nb::object saved = nb::steal(PyObject_Vectorcall(save, passed.data(), passed.size(), nullptr));
  return saved.is_valid() ? Py_NewRef(result) : nullptr;
}

}  // namespace

nb::object forward_that_saves_with(nb::handle save) {
  static PyMethodDef definition{"forward", hand_over_result, METH_VARARGS, nullptr};
  return nb::steal(PyCFunction_New(&definition, save.ptr()));
}

nb::object with_history(nb::handle apply, std::span<PyObject* const> arguments, nb::handle result) {
  // A finaliser or a hook may record a call of its own meanwhile.
  PyObject* outer = std::exchange(result_to_record, result.ptr());
  PyObject* recorded = PyObject_Vectorcall(apply.ptr(), arguments.data(), arguments.size(), nullptr);
  result_to_record = outer;
  if (recorded == nullptr) throw nb::python_error();
  return nb::steal(recorded);
}

}  // namespace tegula::python
