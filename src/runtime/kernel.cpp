#include "tegula/kernel.h"

#include <algorithm>

#include "language/trace.h"
#include "runtime/observers.h"
#include "runtime/program.h"
#include "support/text.h"

namespace tegula {
namespace detail {

/// The programs made from one function, the most recently used first.
class KernelCache {
 public:
  explicit KernelCache(runtime::Source source) : source(std::move(source)) {}

  const runtime::Program& program_for(const runtime::Call& call) {
    std::lock_guard lock(mutex_);
    auto found =
        std::find_if(programs_.begin(), programs_.end(), [&](const auto& program) { return program->serves(call); });
    if (found == programs_.end()) found = programs_.insert(found, std::make_unique<runtime::Program>(source, call));
    std::rotate(programs_.begin(), found, found + 1);
    return *programs_[0];
  }

  const runtime::Source source;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<runtime::Program>> programs_;
};

}  // namespace detail

Kernel::Kernel(detail::AnyFunction function, detail::Invoker invoke, std::vector<detail::Parameter> parameters,
               const std::string& name, SourceLine where)
    : cache_(std::make_shared<detail::KernelCache>(
          runtime::Source{function, invoke, std::move(parameters), name, where})) {}

void Kernel::call(const Stream& stream, std::span<const detail::Argument> arguments) const {
  if (const detail::Trace* trace = detail::Trace::current()) {
    fail_at(trace->where(), "a kernel cannot launch the kernel ", cache_->source.name, "; call its function directly");
  }
  thread_local runtime::Call thread_call;
  runtime::Call& call = thread_call;
  call.bind(cache_->source, arguments);
  const runtime::Program* program = &cache_->program_for(call);
  program->check(call);
  if (call.arguments.blocks > ir::max_launch_blocks && !call.signature.wide) {
    call.signature.wide = true;
    program = &cache_->program_for(call);
  }
  if (!runtime::CallObserver::notify(*program, call)) program->run(call, stream);
}

}  // namespace tegula
