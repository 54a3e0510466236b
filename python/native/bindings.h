#pragma once

#include "exchange.h"

namespace tegula::python {

void bind_operations(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_watchers(nb::module_& module);

}  // namespace tegula::python
