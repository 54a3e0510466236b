// Makes a kernel from a Python function.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "callable.h"
#include "language/texture_access.h"
#include "recording.h"

namespace tegula::python {
namespace {

using detail::Parameter;

/// A mistake that Python raised while tracing. It is an Error, so that a tuner skips the candidate.
struct TracingError : Error {
  explicit TracingError(const nb::python_error& raised)
      : Error("tracing failed"), raised(std::make_shared<nb::python_error>(raised)) {}
  std::shared_ptr<nb::python_error> raised;
};

nb::object handle_for(Recording& recording, const Parameter& parameter, const void* value) {
  switch (parameter.kind) {
    case Parameter::Kind::tensor: return recording.to_python(*static_cast<const Tensor*>(value));
    case Parameter::Kind::tensors: return recording.to_python(*static_cast<const std::vector<Tensor>*>(value));
    case Parameter::Kind::texture: return recording.to_python(*static_cast<const Texture*>(value));
    default: return recording.to_python(*static_cast<const Tile*>(value));
  }
}

void trace_function(nb::handle function, const std::vector<Parameter>& parameters, const void* const* values) {
  nb::gil_scoped_acquire locked;
  Recording recording;
  recording.trace.floats_adapt = true;
  nb::list handles;
  for (size_t i = 0; i < parameters.size(); ++i) handles.append(handle_for(recording, parameters[i], values[i]));
  try {
    function(handles);
  } catch (const nb::python_error& raised) {
    nb::object error_type = nb::module_::import_("tegula._native").attr("Error");
    if (raised.matches(error_type) || raised.matches(PyExc_AssertionError)) throw TracingError(raised);
    throw;
  }
  if (recording.trace.depth() > 0) {
    fail_at(recording.trace.region_line(),
            "an exception left this loop or branch and was caught, but the device cannot do that");
  }
}

/// `function` takes a list with a handle for each of `kinds`. The caller keeps it alive.
Callable make_kernel(nb::handle function, const std::vector<std::string>& kinds, const std::string& name,
                     const nb::bytes& file, int line) {
  static const std::map<std::string, Parameter::Kind> named{{"tensor", Parameter::Kind::tensor},
                                                            {"tensors", Parameter::Kind::tensors},
                                                            {"texture", Parameter::Kind::texture},
                                                            {"scalar", Parameter::Kind::scalar}};
  std::vector<Parameter> parameters;
  parameters.reserve(kinds.size());
  for (const std::string& kind : kinds) parameters.push_back({named.at(kind)});
  auto trace = [function, parameters](const void* const* values) { trace_function(function, parameters, values); };
  return Callable(detail::KernelAccess::make({trace, parameters, name, python_line(file, line), true}));
}

/// For each size that the trace in progress has read as a constant: the argument, the axis and the size.
std::vector<Shape> constant_sizes() {
  std::vector<Shape> sizes;
  for (const ir::SizeGuard& guard : detail::Trace::current()->function.guards)
    sizes.push_back({guard.argument, guard.axis, guard.size});
  return sizes;
}

}  // namespace

void bind_tracing(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const TracingError& failure) {
      failure.raised->restore();
    }
  });
  module.def("make_kernel", make_kernel);
  module.def("constant_sizes", constant_sizes);
}

}  // namespace tegula::python
