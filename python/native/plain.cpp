// Every eager call makes this check, which is why it is not written in Python.
#include "plain.h"

#include <algorithm>

namespace tegula::python::pytorch {
namespace {

struct Checks {
  uint64_t ordinary_keys = 0;
  nb::handle tensor, parameter, forward_ad;
  nb::handle keys_of_thread, bits_of_keys, has_torch_function, is_grad_enabled, is_neg, storage_offset;
  nb::handle requires_grad, current_level;
} checks;

bool is_true(const nb::object& object) { return object.ptr() == Py_True; }

/// A tensor that is freed, functional or a lazy zero still gets an address, which is its offset from null.
bool has_memory(nb::handle tensor, const dltensor& view) {
  constexpr int64_t beyond_any_offset = int64_t{1} << 44;
  auto address = reinterpret_cast<int64_t>(address_of(view));
  if (address >= beyond_any_offset || std::count(view.shape, view.shape + view.ndim, 0) > 0) return true;
  return address > PyLong_AsLongLong(call(checks.storage_offset, tensor).ptr()) * view.dtype.bits / 8;
}

}  // namespace

void start_checks(nb::handle module, uint64_t ordinary_keys) {
  auto kept = [](nb::object object) { return object.release(); };
  checks = {ordinary_keys,
            kept(module.attr("Tensor")),
            kept(module.attr("nn").attr("Parameter")),
            kept(module.attr("autograd").attr("forward_ad")),
            kept(module.attr("_C").attr("_dispatch_tls_local_include_set")),
            kept(module.attr("DispatchKeySet").attr("raw_repr")),
            kept(module.attr("overrides").attr("has_torch_function_unary")),
            kept(module.attr("is_grad_enabled")),
            kept(module.attr("Tensor").attr("is_neg")),
            kept(module.attr("Tensor").attr("storage_offset")),
            PyUnicode_InternFromString("requires_grad"),
            PyUnicode_InternFromString("_current_level")};
}

bool is_thread_plain() {
  // Two watchers have no dispatch key. One is a function mode, under which even None has a `__torch_function__`.
  if (is_true(call(checks.has_torch_function, nb::handle(Py_None)))) return false;
  // The other is forward mode, whose tangents exist only while it has a level.
  if (nb::cast<int>(checks.forward_ad.attr(checks.current_level)) >= 0) return false;
  nb::object bits = call(checks.bits_of_keys, call(checks.keys_of_thread));
  return (PyLong_AsUnsignedLongLong(bits.ptr()) & ~checks.ordinary_keys) == 0;
}

bool is_plain_type(nb::handle object) { return object.type().is(checks.tensor) || object.type().is(checks.parameter); }

// Reading the tensor's own dispatch keys would say much the same, but takes three times as long as `is_neg`, and would
// not notice freed memory.
std::optional<dltensor> plain_view(nb::handle object) {
  if (!is_plain_type(object)) return std::nullopt;
  if (is_true(call(checks.is_neg, object))) return std::nullopt;
  // DLPack has no description for what is sparse, nested, quantized, batched or on the device meta.
  std::optional<dltensor> view = try_to_describe(object);
  if (!view || (view->device.device_type != dlpack_cpu && view->device.device_type != dlpack_cuda &&
                view->device.device_type != dlpack_pinned))
    return std::nullopt;
  return has_memory(object, *view) ? view : std::nullopt;
}

bool needs_gradient(nb::handle tensor) {
  return is_true(tensor.attr(checks.requires_grad)) && is_true(call(checks.is_grad_enabled));
}

}  // namespace tegula::python::pytorch
