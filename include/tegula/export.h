// Hands kernels to other languages: to Python's `tegula.load`, and through CMake's `tegula_add_kernels` to C.
#pragma once

#include "tegula/kernel.h"

namespace tegula::detail {
/// The Python package defines it.
[[gnu::visibility("default")]] bool export_kernel(const Kernel& kernel);
bool add_ahead_of_time(const char* name, void (*example_call)());
/// The `main` of the program that `tegula_add_kernels` builds and runs.
int write_ahead_of_time(int count, char** words);
}  // namespace tegula::detail

/// At namespace scope: makes this kernel function callable from Python, under its own name.
#define TEGULA_EXPORT(function)                                  \
  [[maybe_unused]] static const bool tegula_exports_##function = \
      ::tegula::detail::export_kernel(::tegula::Kernel(function, #function))

/// At namespace scope: makes a C function of this name from a kernel function and an example of its arguments. Arrays,
/// on the device meta, state the types, the ranks and the layout to be fastest for.
#define TEGULA_AHEAD_OF_TIME(name, function, ...)             \
  [[maybe_unused]] static const bool tegula_compiles_##name = \
      ::tegula::detail::add_ahead_of_time(#name, [] { ::tegula::Kernel(function, #name)(__VA_ARGS__); })
