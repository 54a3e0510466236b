#include "arguments.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "language/texture_access.h"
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
  if (!std::string_view(nb::inst_name(array).c_str()).starts_with("jax")) return nullptr;
  return "it is a JAX array, which JAX takes to be immutable and may share with others; write into a NumPy or CuPy "
         "array";
}

std::pair<Shape, Shape> effects_of(const runtime::Program& program, const runtime::Call& call) {
  Shape written, read;
  for (int i = 0; i < std::ssize(call.given); ++i) {
    const ir::ArgumentTraits& traits = call.signature.arguments[i];
    if (traits.kind != ir::ArgumentTraits::Kind::tensor) continue;
    if (std::ranges::count(program.written(), traits.same_as) > 0) written.push_back(i);
    if (std::ranges::count(program.read(), traits.same_as) > 0) read.push_back(i);
  }
  return {written, read};
}

/// The simulator's copy of a texture that is on the CPU.
Texels placed(const Texels& texels, std::optional<Device> host) {
  const Array& array = detail::TextureAccess::array(texels);
  if (host != Device::sim() || array.device() != Device::cpu()) return texels;
  OwnMemory simulators;
  return Texels(array.to(Device::sim()), detail::TextureAccess::options(texels));
}

}  // namespace

Arguments::Arguments(const Callable& kernel, std::span<const nb::handle> given, std::optional<Device> host,
                     Exchange::Thread thread)
    : kernel_(kernel), host_(host), exchange_(thread, host) {
  // The other lists point into `values_`, which therefore must not grow later.
  values_.reserve(given.size());
  all_.reserve(given.size());
  spread_.reserve(given.size());
  for (nb::handle object : given) {
    const Value& value = values_.emplace_back(value_of(object, values_.size()));
    std::visit([&](const auto& held) { all_.push_back(detail::Argument::of(held)); }, value);
    if (const auto* arrays = std::get_if<std::vector<Array>>(&value)) {
      for (size_t i = 0; i < arrays->size(); ++i) spread_.push_back({object[i], &(*arrays)[i]});
    } else {
      spread_.push_back({object, std::get_if<Array>(&value)});
    }
  }
}

Arguments::Value Arguments::value_of(nb::handle object, size_t position) {
  const std::vector<Parameter>& parameters = kernel_.source().parameters;
  bool takes_number = position < parameters.size() && (parameters[position].kind == Parameter::Kind::scalar ||
                                                       parameters[position].kind == Parameter::Kind::integer);
  nb::object number;
  if (takes_number && !PyLong_Check(object.ptr()) && !PyFloat_Check(object.ptr())) {
    number = nb::module_::import_("tegula._exchange").attr("python_number")(object);
    object = number;
  }
  if (pytorch::is_plain_type(object)) return exchange_.take(object);
  if (object.is_none()) return std::nullopt;
  if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyLong_Check(object.ptr())) {
    if (int64_t value = 0; nb::try_cast(object, value)) return value;
    if (uint64_t value = 0; nb::try_cast(object, value)) return value;
    fail("argument ", position + 1, " of ", kernel_.source().name, " is an integer that does not fit in 64 bits");
  }
  if (nb::isinstance<Texels>(object)) return placed(nb::cast<const Texels&>(object), host_);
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
    if (exchange_.is_read_only(*spread_[i].array))
      fail("argument ", i + 1, " of ", call.describe(kernel_.source()), " is written, but is read-only");
  }
  // A call that is only observed, for a report, writes nothing.
  if (runtime::CallObserver::is_watching()) return;
  // The program names only the first of identical views, but each can be a tensor with a version of its own.
  for (size_t i = 0; i < spread_.size(); ++i) {
    spread_[i].is_written = spread_[i].array != nullptr &&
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
    std::string message = cat("argument ", i + 1, " of ", kernel_.source().name, " was written, but ", reason);
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  }
}

runtime::Entrant Arguments::choose(const Stream& stream) {
  auto prepare = [&](size_t index, runtime::Call& call) -> const runtime::Program& {
    return kernel_.candidate(index, all_).prepare(call, all_);
  };
  return kernel_.tuning->choose(prepare, stream);
}

size_t Arguments::winner() {
  size_t index = 0;
  if (kernel_.tuning) exchange_.run([&](const Stream& stream) { index = choose(stream).index; });
  return index;
}

template <class Action>
auto Arguments::with_any_candidate(Action action) {
  nb::gil_scoped_release unlocked;
  for (size_t index = 0;; ++index) {
    try {
      detail::KernelCache& cache = kernel_.candidate(index, all_);
      runtime::Call call;
      call.bind(cache.source, all_);
      return action(cache, call);
    } catch (const Error&) {
      if (index + 1 == kernel_.candidates.size()) throw;
    }
  }
}

std::pair<Shape, Shape> Arguments::effects() {
  return with_any_candidate(
      [](detail::KernelCache& cache, runtime::Call& call) { return effects_of(cache.program_for(call), call); });
}

ForwardCall Arguments::forward_call() {
  return with_any_candidate([&](detail::KernelCache& cache, runtime::Call& call) {
    const runtime::Program& program = autodiff::program_to_differentiate(cache, call);
    call.given.clear();
    return ForwardCall{kernel_, &program, std::move(call)};
  });
}

void Arguments::launch(const runtime::Program& program, const runtime::Call& call, const Stream& stream) {
  find_written(program, call);
  if (!runtime::CallObserver::notify(program, call)) program.run(call, stream);
}

void Arguments::run(std::span<const nb::handle> ordinary) {
  runtime::Call call;
  const runtime::Program* program = nullptr;
  bool is_settled = true;
  try {
    exchange_.run([&](const Stream& stream) {
      if (kernel_.tuning) {
        runtime::Entrant winner = choose(stream);
        std::tie(program, call, is_settled) = std::tie(winner.program, winner.call, winner.is_settled);
      } else {
        program = &kernel_.candidate(0, all_).prepare(call, all_);
      }
      launch(*program, call, stream);
    });
  } catch (...) {
    // A kernel that stopped half way has still written something.
    return_written();
    throw;
  }
  if (!ordinary.empty() && is_settled) kernel_.replays->learn(ordinary, *program, call);
  return_written();
  warn_of_writes();
}

}  // namespace tegula::python
