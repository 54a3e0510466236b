// Calling, explaining and tuning a kernel; and the kernels of a library that `tegula.load` has compiled.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arguments.h"
#include "bindings.h"
#include "cuda/library.h"
#include "support/text.h"
#include "tegula/export.h"

namespace tegula {
namespace {

/// Filled while a library loads.
thread_local std::vector<python::Callable> exported;

}  // namespace

bool detail::export_kernel(const Kernel& kernel) {
  exported.emplace_back(kernel);
  return true;
}

namespace python {
namespace {

std::vector<nb::handle> in_order(const Callable& kernel, const nb::args& given, const nb::dict& named) {
  std::vector<nb::handle> all;
  for (nb::handle value : given) all.push_back(value);
  if (nb::len(named) == 0) return all;
  const std::string& name = kernel.source().name;
  if (kernel.names.empty())
    throw nb::type_error(cat(name, " takes its arguments by position, since its source does not name them").c_str());
  for (size_t i = all.size(); i < kernel.names.size() && named.contains(kernel.names[i].c_str()); ++i)
    all.push_back(named[kernel.names[i].c_str()]);
  if (all.size() != given.size() + named.size()) {
    throw nb::type_error(
        cat(name, " takes each of ", joined(kernel.names, ", "), " once, by position or by name").c_str());
  }
  return all;
}

nb::object explain_call(const Callable& kernel, const nb::args& given, const std::string& format,
                        const std::string& target, const std::string& after, const nb::kwargs& named) {
  static const std::map<std::string, std::string (Report::*)() const> formats{
      {"text", &Report::text}, {"html", &Report::html}, {"json", &Report::json},
      {"ir", &Report::ir},     {"cuda", &Report::cuda}, {"ptx", &Report::ptx}};
  if (!formats.contains(format)) fail("a report's format is text, html, json, ir, cuda or ptx, not '", format, '\'');
  if (!after.empty() && format != "ir") fail("after names a pass whose IR to show, so it needs format='ir'");
  Report report = explain([&] { Arguments(kernel, in_order(kernel, given, named), Device::meta()).run(); }, target)[0];
  nb::object text = readable_text(after.empty() ? (report.*formats.at(format))() : report.ir_after(after));
  nb::object page = nb::none();
  if (format == "text" || format == "html") page = nb::cpp_function([report] { return readable_text(report.html()); });
  return nb::module_::import_("tegula._report").attr("Report")(text, page);
}

/// `progress` is called with the steps that are done, and their number. The caller keeps it alive.
Callable tuned(const std::vector<std::pair<Callable, std::map<size_t, int64_t>>>& candidates, nb::handle progress) {
  Callable all(candidates.at(0).first.candidates[0].kernel);
  all.candidates.clear();
  for (const auto& [callable, constants] : candidates)
    all.candidates.push_back({callable.candidates[0].kernel, constants});
  all.tuning = std::make_shared<runtime::Tuning>(candidates.size(), [progress](size_t done, size_t steps) {
    nb::gil_scoped_acquire locked;
    progress(done, steps);
  });
  return all;
}

void make_texels(Texels* texels, nb::handle array, int filter, int outside, bool normalised) {
  Exchange exchange(Exchange::Thread::unchecked);
  Array taken = exchange.take(array);
  exchange.run([&](const Stream& /*stream*/) {
    // The copy is made on another stream than the one that may still be writing the array.
    taken.device().synchronize();
    OwnMemory lasting;
    new (texels) Texels(taken, {static_cast<TextureOptions::Filter>(filter),
                                static_cast<TextureOptions::Outside>(outside), normalised});
  });
}

std::vector<Callable> open_library(const nb::bytes& encoded_path) {
  std::string path(encoded_path.c_str(), encoded_path.size());
  exported.clear();
  cuda::Library library({path});
  if (!library.is_loaded()) fail("cannot load ", path, ": ", library.failure());
  return std::exchange(exported, {});
}

void call_kernel(const Callable& kernel, const nb::args& given, const nb::kwargs& named) {
  std::vector<nb::handle> values = in_order(kernel, given, named);
  if (!is_ordinary(values)) return Arguments(kernel, values, {}).run();
  if (!kernel.replays->repeat(values)) Arguments(kernel, values, {}).run(values);
}

template <class Action>
auto with_arguments(std::optional<Device> host, Action action) {
  return [=](const Callable& kernel, const nb::args& given, const nb::kwargs& named) {
    Arguments arguments(kernel, in_order(kernel, given, named), host);
    return action(arguments);
  };
}

}  // namespace

void bind_kernels(nb::module_& module) {
  auto run = [](Arguments& arguments) { arguments.run(); };
  nb::class_<Callable>(module, "Kernel")
      .def_prop_ro("name", [](const Callable& kernel) { return kernel.source().name; })
      .def("__call__", call_kernel)
      .def("simulate", with_arguments(Device::sim(), run))
      .def("explain", explain_call, nb::arg("arguments"), nb::arg("format") = "text", nb::arg("target") = "",
           nb::arg("after") = "", nb::arg("named"))
      .def_prop_ro("_parameter_count", [](const Callable& kernel) { return kernel.source().parameters.size(); })
      .def_rw("_names", &Callable::names)
      .def("_effects", with_arguments(Device::meta(), [](Arguments& arguments) { return arguments.effects(); }))
      .def("_forward_call",
           with_arguments(Device::meta(), [](Arguments& arguments) { return arguments.forward_call(); }))
      .def_prop_ro("_is_tuned", [](const Callable& kernel) { return kernel.tuning != nullptr; })
      .def("_candidate",
           [](Callable kernel, size_t index) {
             kernel.candidates = {kernel.candidates.at(index)};
             kernel.tuning = nullptr;
             return kernel;
           })
      .def("_winner", with_arguments({}, [](Arguments& arguments) { return arguments.winner(); }));
  nb::class_<Texels>(module, "Texels").def("__init__", make_texels);
  nb::class_<Array>(module, "MetaArray")
      .def("__init__", [](Array* array, int dtype, const Shape& shape, const Shape& strides) {
        new (array) Array(pytorch::meta_array(static_cast<DType>(dtype), shape, strides, 0));
      });
  module.def("tuned", tuned);
  module.def("open_library", open_library);
}

}  // namespace python
}  // namespace tegula
