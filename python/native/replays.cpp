#include "replays.h"

#include <algorithm>

#include "language/trace.h"
#include "plain.h"

namespace tegula::python {
namespace {

bool is_tensor(const runtime::Call& call, size_t position) {
  return call.signature.arguments[position].kind == ir::ArgumentTraits::Kind::tensor;
}

/// For a float, or an integer that fits in i64.
ir::Number number_of(nb::handle value) {
  if (!PyFloat_CheckExact(value.ptr())) return {PyLong_AsLongLong(value.ptr())};
  double real = PyFloat_AsDouble(value.ptr());
  return ir::read_number(&real, f64);
}

}  // namespace

bool is_ordinary(std::span<const nb::handle> given) {
  bool has_tensors = false;
  for (nb::handle value : given) {
    if (!pytorch::is_plain_type(value)) continue;
    if (pytorch::needs_gradient(value)) return false;
    has_tensors = true;
  }
  return !has_tensors || pytorch::is_thread_plain();
}

bool Replays::fill(CallKey& key, std::span<const nb::handle> given) const {
  if (given.size() != source_.parameters.size()) return false;
  for (size_t i = 0; i < given.size(); ++i) {
    nb::handle value = given[i];
    key.append(reinterpret_cast<int64_t>(value.type().ptr()));
    if (int64_t integer = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, integer)) {
      if (!is_scalar(i)) key.append(integer);
    } else if (!PyFloat_CheckExact(value.ptr())) {
      key.add(value);
    }
  }
  return key.is_plain() && key.is_repeatable();
}

bool Replays::repeat(std::span<const nb::handle> given) const {
  CallKey key;
  if (known_.is_empty() || !fill(key, given) || detail::Trace::current() != nullptr) return false;
  std::shared_ptr<const Replay> replay = known_.find(key);
  if (!replay) return false;
  thread_local runtime::Call thread_call;
  runtime::Call& call = thread_call;
  call = replay->call;
  for (size_t i = 0, tensor = 0; i < given.size(); ++i) {
    if (is_tensor(call, i)) call.arguments.values[i].data = key.addresses()[tensor++];
    if (is_scalar(i)) call.arguments.values[i].number = number_of(given[i]);
  }
  try {
    replay->program->check(call);
  } catch (const Error&) {
    return false;
  }
  // A larger grid may need a program with wider indices.
  if (call.arguments.blocks > replay->call.arguments.blocks) return false;
  for (size_t i : replay->written) pytorch::mark_written(given[i]);
  Stream stream = pytorch::current_stream(call.device);
  nb::gil_scoped_release unlocked;
  replay->program->run(call, stream);
  return true;
}

void Replays::learn(std::span<const nb::handle> given, const runtime::Program& program, const runtime::Call& call) {
  CallKey key;
  if (!fill(key, given)) return;
  Replay replay{&program, {.arguments = call.arguments, .signature = call.signature, .device = call.device}, {}};
  for (size_t i = 0, tensor = 0; i < given.size(); ++i) {
    if (!is_tensor(call, i)) continue;
    // The kernel ran on a copy of this tensor.
    if (call.arguments.values[i].data != key.addresses()[tensor++]) return;
    if (std::ranges::count(program.written(), call.signature.arguments[i].same_as) > 0) replay.written.push_back(i);
  }
  known_.add(key, std::move(replay));
}

}  // namespace tegula::python
