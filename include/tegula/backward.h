// A kernel's gradient, which the compiler derives.
//
//   Kernel kernel(rms_norm);
//   Backward backward(kernel);
//   kernel(x, weight, y, eps);
//   backward(WithGradient{x, dx}, weight, WithGradient{y, dy}, eps);
#pragma once

#include "tegula/kernel.h"

namespace tegula {

/// An argument of `Backward`. Both arrays have one shape and element type.
///
/// If the kernel only reads `array`, `gradient` is written. If it only writes it, `gradient` is read. If it loads from
/// it and writes it too, `array` must hold its old values, and `gradient` is replaced by the gradient of those.
struct WithGradient {
  Array array, gradient;
};

struct BackwardOptions {
  /// Makes results repeat bit for bit even where they are summed by atomics. That takes a second pass.
  bool deterministic = false;
};

namespace detail {
class BackwardState;
struct Saved;

/// The arguments of the forward call, and the gradients that came with them.
struct BackwardArguments {
  template <class T>
  void add(const T& value) {
    forward.push_back(Argument::of(value));
  }
  void add(const WithGradient& pair) {
    gradients.emplace_back(&pair.array, pair.gradient);
    add(pair.array);
  }
  void add(const std::vector<WithGradient>& pairs);

  std::vector<Argument> forward;
  std::vector<std::pair<const Array*, Array>> gradients;
  std::vector<std::unique_ptr<std::vector<Array>>> lists;
};
}  // namespace detail

/// The kernels of a gradient, derived and compiled when they are first needed. Keep it for as long as you call it. They
/// are ordinary kernels, so `explain` reports on them, and the simulator checks them.
class Backward {
 public:
  explicit Backward(const Kernel& kernel, BackwardOptions options = {});

  /// Takes the forward call's arguments. Only those that are given as `WithGradient`, or as a `std::vector` of those,
  /// have gradients.
  template <class... Arguments>
  void operator()(const Arguments&... arguments) const {
    detail::BackwardArguments all;
    (all.add(arguments), ...);
    run(all);
  }

  /// Runs the kernel itself, and saves what the gradient needs of its loops. The result takes the same arguments, and
  /// computes their gradients without running those loops again. No gradient is read or written until then.
  template <class... Arguments>
  [[nodiscard]] Backward forward(const Arguments&... arguments) const {
    detail::BackwardArguments all;
    (all.add(arguments), ...);
    return run_forward(all);
  }

  /// `backward.on(stream)(...)`
  Backward on(const Stream& stream) const;

 private:
  void run(const detail::BackwardArguments& arguments) const;
  Backward run_forward(const detail::BackwardArguments& arguments) const;

  std::shared_ptr<detail::BackwardState> state_;
  Stream stream_;
  std::shared_ptr<const detail::Saved> saved_;
};

}  // namespace tegula
