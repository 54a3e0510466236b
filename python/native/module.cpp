#include <nanobind/stl/string.h>

#include "bindings.h"
#include "cpu/host_compiler.h"
#include "cuda/nvrtc.h"
#include "plain.h"
#include "runtime/disk_cache.h"
#include "support/interrupts.h"
#include "support/warnings.h"

namespace {

/// Runs Python's signal handlers, which is what turns Ctrl-C into KeyboardInterrupt.
void check_signals() {
  nanobind::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

void warn_in_python(const tegula::Warning& warning) {
  nanobind::gil_scoped_acquire locked;
  nanobind::object text = tegula::python::readable_text(to_string(warning));
  if (PyErr_WarnFormat(PyExc_UserWarning, 1, "%U", text.ptr()) != 0) throw nanobind::python_error();
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT: nanobind's macro
  using namespace tegula;
  // Loaded kernels are kept until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::exception<Error> error(module, "Error", PyExc_RuntimeError);
  // A message can name a file, and a path need not be UTF-8.
  nanobind::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& failure) {
          PyErr_SetObject(static_cast<PyObject*>(type), python::readable_text(failure.what()).ptr());
        }
      },
      error.ptr());
  set_interrupt_check(check_signals);
  set_warning_handler(warn_in_python);
  module.def("use_torch", [](nanobind::handle torch, const nanobind::list& dtypes, uint64_t ordinary_keys) {
    python::pytorch::start_checks(torch, ordinary_keys);
    python::pytorch::start(torch, dtypes);
  });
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
  python::bind_language(module);
  python::bind_layouts(module);
  python::bind_repeats(module);
  python::bind_gradients(module);
  python::bind_tracing(module);
}
