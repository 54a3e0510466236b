#pragma once

#include <span>

#include "exchange.h"

namespace tegula::python {

void bind_operations(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_watchers(nb::module_& module);

/// Whether autograd, a mode or a subclass must see a call on these. Tensors that have no memory are not noticed.
bool is_recorded(std::span<const nb::handle> tensors);

}  // namespace tegula::python
