// The check that lets a call work on PyTorch's memory without going through its dispatcher. It asks for proof that the
// call is ordinary, so a feature of PyTorch that it does not know takes the slow path instead of being overlooked.
#pragma once

#include <optional>

#include "pytorch.h"

namespace tegula::python::pytorch {

/// `ordinary_keys` has the bits of the dispatch keys that a thread has when nothing watches it.
void start_checks(nb::handle module, uint64_t ordinary_keys);

/// Whether no mode, tracer or transform is active on this thread. PyTorch must have been started.
bool is_thread_plain();

/// Whether it is a tensor or a parameter, and of no other subclass.
bool is_plain_type(nb::handle object);

/// The description of a dense tensor of no subclass, whose own memory holds its values. Nothing for any other object.
std::optional<dltensor> plain_view(nb::handle object);

/// Whether autograd must record a call on this tensor.
bool needs_gradient(nb::handle tensor);

}  // namespace tegula::python::pytorch
