// The kernels of a library that `tegula.load` has compiled.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <utility>
#include <variant>

#include "bindings.h"
#include "cuda/library.h"
#include "runtime/kernel_cache.h"
#include "runtime/observers.h"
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

using detail::Argument;
using detail::KernelAccess;

/// A call's Python arguments, as the kernel takes them.
class Arguments {
 public:
  Arguments(const Kernel& kernel, const nb::args& given, std::optional<Device> host = {})
      : cache_(KernelAccess::cache(kernel)), exchange_(host) {
    for (nb::handle object : given)
      std::visit([&](const auto& value) { all_.push_back(Argument::of(value)); },
                 values_.emplace_back(value_of(object)));
  }

  void run() {
    exchange_.run([&](const Stream& stream) {
      runtime::Call call;
      const runtime::Program& program = cache_.prepare(call, all_);
      for (size_t written : program.written()) {
        if (exchange_.is_read_only(std::get<Array>(values_[written])))
          fail("argument ", written + 1, " of ", call.describe(cache_.source), " is written, but is read-only");
      }
      if (!runtime::CallObserver::notify(program, call)) program.run(call, stream);
    });
  }

 private:
  using Value = std::variant<std::nullopt_t, bool, int64_t, double, Shape, Array>;

  Value value_of(nb::handle object) {
    if (object.is_none()) return std::nullopt;
    if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
    if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
    int64_t number = 0;
    if (PyLong_Check(object.ptr()) && nb::try_cast(object, number)) return number;
    Shape shape;
    if ((PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) && nb::try_cast(object, shape)) return shape;
    return exchange_.take(object);
  }

  detail::KernelCache& cache_;
  Exchange exchange_;
  std::deque<Value> values_;
  std::vector<Argument> all_;
};

void run_call(const Kernel& kernel, const nb::args& given, const nb::kwargs& named, std::optional<Device> host) {
  if (!named.empty())
    throw nb::type_error("a kernel takes its arguments by position, since C++ keeps no names for them");
  Arguments(kernel, given, host).run();
}

std::string explain_call(const Kernel& kernel, const nb::args& given, const std::string& format,
                         const std::string& target) {
  static const std::map<std::string, std::string (Report::*)() const> formats{
      {"text", &Report::text}, {"html", &Report::html}, {"json", &Report::json},
      {"ir", &Report::ir},     {"cuda", &Report::cuda}, {"ptx", &Report::ptx}};
  if (!formats.contains(format)) fail("a report's format is text, html, json, ir, cuda or ptx, not '", format, '\'');
  return (explain([&] { Arguments(kernel, given, Device::meta()).run(); }, target)[0].*formats.at(format))();
}

std::vector<Kernel> open_library(const std::string& path) {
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
      .def("explain", explain_call, nb::arg("arguments"), nb::arg("format") = "text", nb::arg("target") = "");
  module.def("open_library", open_library);
}

}  // namespace python
}  // namespace tegula
