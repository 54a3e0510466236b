#include <nanobind/stl/string.h>

#include "bindings.h"
#include "cpu/host_compiler.h"
#include "cuda/nvrtc.h"
#include "runtime/disk_cache.h"

NB_MODULE(_native, module) {  // NOLINT: nanobind's macro
  using namespace tegula;
  // Loaded kernels are kept until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::exception<Error> error(module, "Error", PyExc_RuntimeError);
  module.def("use_torch", python::pytorch::start);
  module.def("prefer_nvrtc_folder", cuda::prefer_nvrtc_folder);
  module.def("cache_folder", runtime::cache_folder);
  module.def("host_compiler", cpu::host_compiler);
  python::bind_operations(module);
  python::bind_kernels(module);
  python::bind_watchers(module);
}
