// The kernels of a library that `tegula.load` has compiled.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arguments.h"
#include "bindings.h"
#include "cuda/library.h"
#include "runtime/kernel_cache.h"
#include "support/text.h"
#include "tegula/export.h"

namespace tegula {
namespace {

/// Filled while a library loads.
thread_local std::vector<Kernel> exported;

}  // namespace

bool detail::export_kernel(const Kernel& kernel) {
  exported.push_back(kernel);
  return true;
}

namespace python {
namespace {

using detail::KernelAccess;

void run_call(const Kernel& kernel, const nb::args& given, const nb::kwargs& named, std::optional<Device> host) {
  if (!named.empty())
    throw nb::type_error("a kernel takes its arguments by position, since C++ keeps no names for them");
  Arguments(kernel, given, host).run();
}

nb::object explain_call(const Kernel& kernel, const nb::args& given, const std::string& format,
                        const std::string& target, const std::string& after) {
  static const std::map<std::string, std::string (Report::*)() const> formats{
      {"text", &Report::text}, {"html", &Report::html}, {"json", &Report::json},
      {"ir", &Report::ir},     {"cuda", &Report::cuda}, {"ptx", &Report::ptx}};
  if (!formats.contains(format)) fail("a report's format is text, html, json, ir, cuda or ptx, not '", format, '\'');
  if (!after.empty() && format != "ir") fail("after names a pass whose IR to show, so it needs format='ir'");
  Report report = explain([&] { Arguments(kernel, given, Device::meta()).run(); }, target)[0];
  return readable_text(after.empty() ? (report.*formats.at(format))() : report.ir_after(after));
}

std::vector<Kernel> open_library(const nb::bytes& encoded_path) {
  std::string path(encoded_path.c_str(), encoded_path.size());
  exported.clear();
  cuda::Library library({path});
  if (!library.is_loaded()) fail("cannot load ", path, ": ", library.failure());
  return std::exchange(exported, {});
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("name", [](const Kernel& kernel) { return KernelAccess::cache(kernel).source.name; })
      .def("__call__", [](const Kernel& kernel, const nb::args& given,
                          const nb::kwargs& named) { run_call(kernel, given, named, {}); })
      .def("simulate", [](const Kernel& kernel, const nb::args& given,
                          const nb::kwargs& named) { run_call(kernel, given, named, Device::sim()); })
      .def("explain", explain_call, nb::arg("arguments"), nb::arg("format") = "text", nb::arg("target") = "",
           nb::arg("after") = "");
  module.def("open_library", open_library);
}

}  // namespace python
}  // namespace tegula
