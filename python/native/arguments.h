// A call of a kernel: its Python arguments as the kernel takes them, and what it owes to those that it writes.
#pragma once

#include <variant>

#include "callable.h"
#include "exchange.h"

namespace tegula::python {

class Arguments {
 public:
  /// `host` and `thread` are as for `Exchange`.
  Arguments(const Callable& kernel, std::span<const nb::handle> given, std::optional<Device> host,
            Exchange::Thread thread = Exchange::Thread::unchecked);
  /// Given the arguments of an ordinary call again, it lets the kernel's `Replays` learn the launch.
  void run(std::span<const nb::handle> ordinary = {});
  /// These three run nothing on the arguments. The first gives those that are written, and those that are read, as a
  /// `Call` counts them. It checks no requirement. The second gives the candidate that `run` would take.
  std::pair<Shape, Shape> effects();
  size_t winner();
  ForwardCall forward_call();

 private:
  using Value = std::variant<std::nullopt_t, bool, int64_t, uint64_t, double, Shape, Array, std::vector<Array>, Texels>;
  struct Given {
    nb::handle object;
    /// Null for what is no array.
    const Array* array;
    bool is_written = false;
  };

  Value value_of(nb::handle object, size_t position);
  /// The candidates do the same thing, so the first that can be traced speaks for them all.
  template <class Action>
  auto with_any_candidate(Action action);
  runtime::Entrant choose(const Stream& stream);
  void launch(const runtime::Program& program, const runtime::Call& call, const Stream& stream);
  void find_written(const runtime::Program& program, const runtime::Call& call);
  void return_written() const;
  void warn_of_writes() const;

  const Callable& kernel_;
  std::optional<Device> host_;
  Exchange exchange_;
  std::vector<Value> values_;
  /// As a `Call` counts them: with each array of a list in place of that list.
  std::vector<Given> spread_;
  std::vector<detail::Argument> all_;
};

}  // namespace tegula::python
