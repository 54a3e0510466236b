// For a file that Python's `tegula.load` compiles.
#pragma once

#include "tegula/kernel.h"

namespace tegula::detail {
/// The Python package defines it.
[[gnu::visibility("default")]] bool export_kernel(const Kernel& kernel);
}  // namespace tegula::detail

/// At namespace scope: makes this kernel function callable from Python, under its own name.
#define TEGULA_EXPORT(function)                                  \
  [[maybe_unused]] static const bool tegula_exports_##function = \
      ::tegula::detail::export_kernel(::tegula::Kernel(function, #function))
