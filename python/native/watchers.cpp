// Whether a call can skip PyTorch's dispatcher. Every eager call asks, and in Python that would cost a third of a
// launch.
#include <algorithm>

#include "bindings.h"

namespace tegula::python {
namespace {

struct Watchers {
  nb::handle tensor, parameter, forward_ad;
  nb::handle is_grad_enabled, dispatch_modes, is_transforming, is_tracing;
  nb::handle requires_grad, is_meta, is_neg, current_level;
} watchers;

void learn_watchers() {
  nb::object torch = nb::module_::import_("torch"), inside = torch.attr("_C");
  auto kept = [](nb::object object) { return object.release(); };
  watchers = {kept(torch.attr("Tensor")),
              kept(torch.attr("nn").attr("Parameter")),
              kept(torch.attr("autograd").attr("forward_ad")),
              kept(torch.attr("is_grad_enabled")),
              kept(inside.attr("_len_torch_dispatch_stack")),
              kept(inside.attr("_are_functorch_transforms_active")),
              kept(inside.attr("_is_tracing")),
              PyUnicode_InternFromString("requires_grad"),
              PyUnicode_InternFromString("is_meta"),
              PyUnicode_InternFromString("is_neg"),
              PyUnicode_InternFromString("_current_level")};
}

bool is_true(const nb::object& object) { return PyObject_IsTrue(object.ptr()) == 1; }

}  // namespace

bool is_recorded(std::span<const nb::handle> tensors) {
  if (!watchers.tensor.is_valid()) learn_watchers();
  bool has_tangents = nb::cast<int>(watchers.forward_ad.attr(watchers.current_level)) >= 0;
  for (nb::handle x : tensors) {
    if (x.is_none()) continue;
    if (!x.type().is(watchers.tensor) && !x.type().is(watchers.parameter)) return true;
    if (has_tangents && !watchers.forward_ad.attr("unpack_dual")(x).attr("tangent").is_none()) {
      PyErr_SetString(PyExc_NotImplementedError, "Tegula's operations do not support forward-mode differentiation");
      throw nb::python_error();
    }
    if (is_true(x.attr(watchers.requires_grad)) && is_true(watchers.is_grad_enabled())) return true;
    if (is_true(x.attr(watchers.is_neg)())) return true;
  }
  return is_true(watchers.dispatch_modes()) || is_true(watchers.is_tracing());
}

void bind_watchers(nb::module_& module) {
  module.def("is_watched", [](const nb::args& given) {
    std::vector<nb::handle> tensors(given.size());
    for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = given[i];
    auto is_meta = [](nb::handle x) { return !x.is_none() && is_true(x.attr(watchers.is_meta)); };
    return is_recorded(tensors) || std::any_of(tensors.begin(), tensors.end(), is_meta) ||
           is_true(watchers.is_transforming());
  });
}

}  // namespace tegula::python
