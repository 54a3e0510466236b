#include "arguments.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "plain.h"
#include "runtime/observers.h"
#include "support/text.h"

namespace tegula::python {
namespace {

using detail::Parameter;

const char* reason_not_to_write(nb::handle array) {
  if (pytorch::is_tensor(array)) {
    // A leaf has no history that could go stale, and optimisers write leaves.
    if (!pytorch::needs_gradient(array) || array.attr("grad_fn").is_none()) return nullptr;
    return "autograd will differentiate it as if it still held its old values; call the kernel under torch.no_grad(), "
           "or in an operator with a backward pass";
  }
  // JAX does not mark its arrays as read-only, so only their type tells.
  if (!std::string_view(Py_TYPE(array.ptr())->tp_name).starts_with("jax")) return nullptr;
  return "it is a JAX array, which JAX takes to be immutable and may share with others; write into a NumPy or CuPy "
         "array";
}

}  // namespace

Arguments::Arguments(const Kernel& kernel, const nb::args& given, std::optional<Device> host)
    : cache_(detail::KernelAccess::cache(kernel)), exchange_(Exchange::Thread::unchecked, host) {
  // `all_` points into `given_`, which therefore must not grow later.
  given_.reserve(given.size());
  all_.reserve(given.size());
  for (nb::handle object : given) {
    Given& argument = given_.emplace_back(Given{object, value_of(object, given_.size())});
    std::visit([&](const auto& value) { all_.push_back(detail::Argument::of(value)); }, argument.value);
    if (const auto* arrays = std::get_if<std::vector<Array>>(&argument.value)) {
      for (size_t i = 0; i < arrays->size(); ++i)
        spread_.push_back({PySequence_Fast_GET_ITEM(object.ptr(), i), (*arrays)[i]});
    } else {
      spread_.push_back(argument);
    }
  }
}

Arguments::Value Arguments::value_of(nb::handle object, size_t position) {
  const std::vector<Parameter>& parameters = cache_.source.parameters;
  bool takes_number = position < parameters.size() && (parameters[position].kind == Parameter::Kind::scalar ||
                                                       parameters[position].kind == Parameter::Kind::integer);
  nb::object number;
  if (takes_number && !PyLong_Check(object.ptr()) && !PyFloat_Check(object.ptr())) {
    number = nb::module_::import_("tegula._exchange").attr("python_number")(object);
    object = number;
  }
  if (object.is_none()) return std::nullopt;
  if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyLong_Check(object.ptr())) {
    if (int64_t value = 0; nb::try_cast(object, value)) return value;
    if (uint64_t value = 0; nb::try_cast(object, value)) return value;
    fail("argument ", position + 1, " of ", cache_.source.name, " is an integer that does not fit in 64 bits");
  }
  bool is_list = PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
  if (is_list && position < parameters.size() && parameters[position].kind == Parameter::Kind::tensors) {
    std::vector<Array> arrays;
    for (nb::handle item : object) arrays.push_back(exchange_.take(item));
    return arrays;
  }
  if (Shape shape; is_list && nb::try_cast(object, shape)) return shape;
  return exchange_.take(object);
}

void Arguments::find_written(const runtime::Program& program, const runtime::Call& call) {
  const std::vector<size_t>& written = program.written();
  for (size_t i : written) {
    if (exchange_.is_read_only(std::get<Array>(spread_[i].value)))
      fail("argument ", i + 1, " of ", call.describe(cache_.source), " is written, but is read-only");
  }
  // A call that is only observed, for a report, writes nothing.
  if (runtime::CallObserver::is_watching()) return;
  // The program names only the first of identical views, but each can be a tensor with a version of its own.
  for (size_t i = 0; i < spread_.size(); ++i) {
    spread_[i].is_written = std::holds_alternative<Array>(spread_[i].value) &&
                            std::count(written.begin(), written.end(), call.signature.arguments[i].same_as) > 0;
  }
}

void Arguments::return_written() const {
  for (const Given& argument : spread_) {
    if (argument.is_written) exchange_.return_written(argument.object);
  }
}

void Arguments::warn_of_writes() const {
  for (size_t i = 0; i < spread_.size(); ++i) {
    const char* reason = spread_[i].is_written ? reason_not_to_write(spread_[i].object) : nullptr;
    if (reason == nullptr) continue;
    std::string message = cat("argument ", i + 1, " of ", cache_.source.name, " was written, but ", reason);
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  }
}

void Arguments::run() {
  try {
    exchange_.run([&](const Stream& stream) {
      thread_local runtime::Call thread_call;
      runtime::Call& call = thread_call;
      const runtime::Program& program = cache_.prepare(call, all_);
      find_written(program, call);
      if (!runtime::CallObserver::notify(program, call)) program.run(call, stream);
    });
  } catch (...) {
    // A kernel that stopped half way has still written something.
    return_written();
    throw;
  }
  return_written();
  warn_of_writes();
}

}  // namespace tegula::python
