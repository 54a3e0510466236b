#include "runtime/program.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "cpu/interpreter.h"
#include "ir/access.h"
#include "ir/parameters.h"
#include "ir/views.h"
#include "language/texture_access.h"
#include "language/trace.h"
#include "runtime/chips.h"
#include "runtime/observers.h"
#include "runtime/overlap.h"
#include "runtime/streams.h"
#include "support/standard_floats.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

using detail::Parameter;

ir::Function trace(const Source& source, const Call& call) {
  std::vector<Shape> shapes;
  for (const ir::ArgumentValue& value : call.arguments.values)
    shapes.emplace_back(value.sizes.begin(), value.sizes.begin() + value.rank);
  detail::Trace trace(source.name, call.signature, shapes);
  detail::Trace::at(source.where);
  std::deque<Tensor> tensors;
  std::deque<std::optional<Tensor>> optional_tensors;
  std::deque<Tile> scalars;
  std::deque<std::vector<Tensor>> lists;
  std::deque<Texture> textures;
  std::vector<const void*> values;
  auto tensor = [&](int argument) { return trace.wrap(trace.tensor_argument(argument)); };
  for (int parameter = 0; parameter < std::ssize(source.parameters); ++parameter) {
    auto i = static_cast<int>(std::ranges::lower_bound(call.parameters, parameter) - call.parameters.begin());
    switch (source.parameters[parameter].kind) {
      case Parameter::Kind::tensor: values.push_back(&tensors.emplace_back(tensor(i))); break;
      case Parameter::Kind::optional_tensor:
        values.push_back(&optional_tensors.emplace_back());
        if (call.given[i].object != nullptr) optional_tensors.back() = tensor(i);
        break;
      case Parameter::Kind::tensors:
        values.push_back(&lists.emplace_back());
        for (; i < std::ssize(call.parameters) && call.parameters[i] == parameter; ++i)
          lists.back().push_back(tensor(i));
        break;
      case Parameter::Kind::texture:
        values.push_back(&textures.emplace_back(detail::TextureAccess::texture(tensor(i))));
        break;
      case Parameter::Kind::scalar:
        values.push_back(&scalars.emplace_back(trace.wrap(trace.scalar_argument(i))));
        break;
      case Parameter::Kind::integer: values.push_back(&call.arguments.values[i].number.bits); break;
      case Parameter::Kind::object: values.push_back(call.given[i].object); break;
    }
  }
  source.function(values.data());
  trace.check_unspoilt();
  return trace.finish();
}

}  // namespace

Program::Program(const Source& source, const Call& call)
    : source_(source),
      device_(call.device),
      prepared_(passes::prepare(trace(source, call))),
      plan_(prepared_.simplified) {
  if (device_.kind() == Device::Kind::cuda) runner_ = Runner::gpu;
  if ((device_ == Device::cpu() || device_ == Device::reference()) && cpu::can_interpret(prepared_.traced))
    runner_ =
        device_ == Device::cpu() && HostLauncher::can_compile(prepared_.masked) ? Runner::host : Runner::interpreter;
  parameters_ = call.parameters;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& parameter = source.parameters[parameters_[i]];
    integers_.push_back(call.arguments.values[i].number.bits);
    objects_.push_back(parameter.kind == Parameter::Kind::object ? parameter.copy(call.given[i].object) : nullptr);
    if (writes_argument(prepared_.masked, static_cast<int64_t>(i))) written_.push_back(i);
    if (reads_argument(prepared_.masked, static_cast<int64_t>(i))) read_.push_back(i);
  }
  for (const ir::Op* load : find_all(traced().body, ir::Code::load_view)) {
    if (std::optional<int> argument = argument_number(traced(), memory_of_access(traced(), *load)))
      loaded_.insert(*argument);
  }
}

bool Program::serves(const Call& call) const {
  if (call.device != device_ || call.signature != prepared_.traced.signature || call.parameters != parameters_)
    return false;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& parameter = source_.parameters[parameters_[i]];
    if (parameter.kind == Parameter::Kind::integer && integers_[i] != call.arguments.values[i].number.bits)
      return false;
    if (parameter.kind == Parameter::Kind::object && !parameter.equal(objects_[i].get(), call.given[i].object))
      return false;
  }
  for (const auto& [argument, axis, other, other_axis, are_equal] : prepared_.traced.equalities) {
    if ((call.arguments.values[argument].sizes[axis] == call.arguments.values[other].sizes[other_axis]) != are_equal)
      return false;
  }
  for (const ir::SizeGuard& guard : prepared_.traced.guards) {
    if (call.arguments.values[guard.argument].sizes[guard.axis] != guard.size) return false;
  }
  for (const auto& [argument, capacity] : prepared_.traced.capacities) {
    const ir::ArgumentValue& value = call.arguments.values[argument];
    int64_t elements =
        std::reduce(value.sizes.begin(), value.sizes.begin() + value.rank, int64_t{1}, std::multiplies());
    if (ir::CapacityGuard::capacity_for(elements, value.element_bytes) != capacity) return false;
  }
  return true;
}

void Program::check_overlap(const Call& call, size_t written) const {
  if (overlaps_itself(call.arguments.values[written])) {
    fail_at(
        source_.where, "argument ", written + 1, " of ", call.describe(source_),
        " is written, but its elements overlap each other, as they do with a stride of 0; write into a dense array");
  }
  for (size_t other = 0; other < call.arguments.values.size(); ++other) {
    if (call.signature.arguments[other].same_as == written &&
        call.signature.arguments[other].kind == ir::ArgumentTraits::Kind::tensor)
      continue;
    if (!overlap(call.arguments.values[written], call.arguments.values[other])) continue;
    fail_at(source_.where, "argument ", written + 1, " of ", call.describe(source_),
            " is written, and overlaps argument ", other + 1, " without being the same view; write into another array");
  }
}

void Program::check(Call& call) const {
  if (const ir::Op* unmet = plan_.evaluate(call.arguments))
    fail_at(unmet->where, unmet->as<ir::Require>().message, ", in ", call.describe(source_));
  for (size_t written : written_) check_overlap(call, written);
}

void Program::give_warnings() const {
  const std::vector<Warning>& warnings = prepared_.traced.warnings;
  if (warnings.empty() || has_warned_.exchange(true)) return;
  for (const Warning& warning : warnings) warn(warning);
}

void Program::compile() const {
  std::lock_guard lock(compiling_);
  if (is_compiled_) return;
  StandardFloats standard;
  if (runner_ == Runner::host) host_launcher_.emplace(prepared_.masked);
  if (too_large_) throw ir::OutOfSharedMemory(*too_large_);
  try {
    passes::CompileOptions options{.keeps_warnings = runner_ == Runner::simulator};
    if (runner_ == Runner::gpu || runner_ == Runner::simulator)
      threads_.emplace(passes::compile(prepared_.masked, target_of(device_), options).threads);
  } catch (const ir::OutOfSharedMemory& refusal) {
    too_large_ = refusal;
    throw;
  }
  if (runner_ == Runner::gpu) launcher_.emplace(cuda::Gpu::get(device_.ordinal()), *threads_);
  is_compiled_ = true;
}

void Program::run(const Call& call, const Stream& stream) const {
  if (call.arguments.blocks == 0 || device_.kind() == Device::Kind::meta) return;
  detail::check_stream(stream, device_);
  if (!is_compiled_) {
    compile();
    // The passes add their warnings after the trace's, which have been given.
    for (size_t i = prepared_.traced.warnings.size(); threads_ && i < threads_->warnings.size(); ++i)
      warn(threads_->warnings[i]);
  }
  if (runner_ == Runner::gpu) return launcher_->launch(call.arguments, stream.handle());
  if (runner_ == Runner::host) return host_launcher_->run(call.arguments);
  StandardFloats standard;
  // A copy, since a signal handler that runs meanwhile may call a kernel, and so reuse this thread's Call.
  ir::Arguments arguments = call.arguments;
  if (runner_ == Runner::interpreter) return cpu::interpret(prepared_.traced, arguments);
  SimulationObserver::notify(*threads_, simulator::simulate(*threads_, arguments));
}

}  // namespace tegula::runtime
