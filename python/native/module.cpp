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
  module.def("read_cached", [](const std::string& key, size_t count) {
    nanobind::list fields;
    for (const std::string& field : runtime::read_cached(key, count))
      fields.append(nanobind::bytes(field.data(), field.size()));
    return fields;
  });
  module.def("write_cached", [](const std::string& key, const nanobind::list& given) {
    std::vector<std::string> fields;
    for (nanobind::handle field : given) fields.emplace_back(PyBytes_AsString(field.ptr()), nanobind::len(field));
    runtime::write_cached(key, fields);
  });
  module.def("host_compiler", cpu::host_compiler);
  python::bind_operations(module);
  python::bind_kernels(module);
  python::bind_watchers(module);
}
