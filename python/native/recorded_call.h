// Shows autograd a call whose kernel has already been queued. An `autograd.Function` whose forward pass ran the kernel
// would have to check its arguments a second time, so this one's only hands over the result.
#pragma once

#include <span>

#include "pytorch.h"

namespace tegula::python {

/// The `forward` of such a function. It calls `save(ctx, arguments, result)`.
nb::object forward_that_saves_with(nb::handle save);

/// Calls the function's `apply`, and returns `result` with its history.
nb::object with_history(nb::handle apply, std::span<PyObject* const> arguments, nb::handle result);

}  // namespace tegula::python
