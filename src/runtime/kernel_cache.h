#pragma once

#include "runtime/program.h"
#include "support/forks.h"

namespace tegula::detail {

/// The programs made from one function, the most recently used first.
class KernelCache {
 public:
  explicit KernelCache(runtime::Source source) : source(std::move(source)) {}

  /// Binds and checks `arguments` in `call`, and finds or traces the program for it.
  const runtime::Program& prepare(runtime::Call& call, std::span<const Argument> arguments);
  /// The same for a call that is bound already, with no checks.
  const runtime::Program& program_for(const runtime::Call& call);

  const runtime::Source source;

 private:
  ForkSafeMutex mutex_;
  std::vector<std::unique_ptr<runtime::Program>> programs_;
};

struct KernelAccess {
  static KernelCache& cache(const Kernel& kernel) { return *kernel.cache_; }
  static void call(const Kernel& kernel, const Stream& stream, std::span<const Argument> arguments) {
    kernel.call(stream, arguments);
  }
  static Kernel make(runtime::Source source) { return Kernel(std::make_shared<KernelCache>(std::move(source))); }
};

}  // namespace tegula::detail
