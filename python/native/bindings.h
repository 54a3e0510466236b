#pragma once

#include <string_view>

#include "exchange.h"

namespace tegula::python {

void bind_operations(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_language(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_repeats(nb::module_& module);
void bind_tracing(nb::module_& module);

/// Bytes that are not UTF-8 are shown as escapes.
inline nb::object readable_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

}  // namespace tegula::python
