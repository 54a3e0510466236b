#include "tegula/kernel.h"

#include <algorithm>

#include "language/trace.h"
#include "runtime/kernel_cache.h"
#include "runtime/observers.h"
#include "support/standard_floats.h"
#include "support/text.h"

namespace tegula {

const runtime::Program& detail::KernelCache::program_for(const runtime::Call& call) {
  std::unique_lock lock(mutex_);
  auto found =
      std::find_if(programs_.begin(), programs_.end(), [&](const auto& program) { return program->serves(call); });
  if (found == programs_.end()) {
    StandardFloats standard;
    if (source.is_interpreted) lock.unlock();
    auto program = std::make_unique<runtime::Program>(source, call);
    if (source.is_interpreted) lock.lock();
    found = programs_.insert(programs_.end(), std::move(program));
  }
  std::rotate(programs_.begin(), found, found + 1);
  return *programs_[0];
}

const runtime::Program& detail::KernelCache::prepare(runtime::Call& call, std::span<const Argument> arguments) {
  if (const Trace* trace = Trace::current()) {
    fail_at(trace->where(), "a kernel cannot launch the kernel ", source.name, "; call its function directly");
  }
  call.bind(source, arguments);
  const runtime::Program& program = program_for(call);
  program.give_warnings();
  program.check(call);
  if (call.arguments.blocks <= ir::max_launch_blocks / ir::max_cluster_blocks || call.signature.wide) return program;
  call.signature.wide = true;
  return program_for(call);
}

Kernel::Kernel(detail::AnyFunction function, detail::Invoker invoke, std::vector<detail::Parameter> parameters,
               const std::string& name, SourceLine where)
    : Kernel(detail::KernelAccess::make(
          {[=](const void* const* values) { invoke(function, values); }, std::move(parameters), name, where})) {}

void Kernel::call(const Stream& stream, std::span<const detail::Argument> arguments) const {
  thread_local runtime::Call thread_call;
  runtime::Call& call = thread_call;
  const runtime::Program& program = cache_->prepare(call, arguments);
  if (!runtime::CallObserver::notify(program, call)) program.run(call, stream);
}

bool Kernel::call_if_it_fits(const Stream& stream, std::span<const detail::Argument> arguments) const {
  try {
    call(stream, arguments);
    return true;
  } catch (const ir::OutOfSharedMemory&) {
    return false;
  }
}

}  // namespace tegula
