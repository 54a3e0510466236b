// A call of a loaded kernel: its Python arguments as the kernel takes them, and what it owes to those that it writes.
#pragma once

#include <variant>

#include "exchange.h"
#include "runtime/kernel_cache.h"

namespace tegula::python {

class Arguments {
 public:
  /// `host` is as for `Exchange`.
  Arguments(const Kernel& kernel, const nb::args& given, std::optional<Device> host = {});
  void run();

 private:
  using Value = std::variant<std::nullopt_t, bool, int64_t, uint64_t, double, Shape, Array, std::vector<Array>>;
  struct Given {
    nb::handle object;
    Value value;
    bool is_written = false;
  };

  Value value_of(nb::handle object, size_t position);
  void find_written(const runtime::Program& program, const runtime::Call& call);
  void return_written() const;
  void warn_of_writes() const;

  detail::KernelCache& cache_;
  Exchange exchange_;
  std::vector<Given> given_;
  /// As a `Call` counts them: with each array of a list in place of that list.
  std::vector<Given> spread_;
  std::vector<detail::Argument> all_;
};

}  // namespace tegula::python
