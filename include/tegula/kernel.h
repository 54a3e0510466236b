#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "tegula/array.h"
#include "tegula/report.h"
#include "tegula/stream.h"
#include "tegula/tensor.h"
#include "tegula/texture.h"

namespace tegula {

namespace detail {

/// One parameter of a kernel's function, without its C++ type.
struct Parameter {
  enum class Kind : uint8_t { tensor, optional_tensor, scalar, integer, object, tensors, texture };
  Kind kind;
  DType integer_type = i64;
  const std::type_info* type = nullptr;
  bool (*equal)(const void*, const void*) = nullptr;
  std::shared_ptr<const void> (*copy)(const void*) = nullptr;

  template <class T>
  static Parameter of() {
    static_assert(!std::is_floating_point_v<T>,
                  "a float parameter would compile the kernel anew for each value: make it a Tile, and pass the float");
    static_assert(!std::is_pointer_v<T> && !std::is_same_v<T, Array>, "a kernel takes memory as a Tensor");
    if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Tile>) {
      return {std::is_same_v<T, Tensor> ? Kind::tensor : Kind::scalar};
    } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      return {Kind::optional_tensor};
    } else if constexpr (std::is_same_v<T, std::vector<Tensor>> || std::is_same_v<T, Texture>) {
      return {std::is_same_v<T, Texture> ? Kind::texture : Kind::tensors};
    } else if constexpr (std::is_integral_v<T>) {
      return {Kind::integer, dtype_of<T>()};
    } else {
      static_assert(
          requires(const T& a, const T& b) { a == b; }, "a constant parameter needs operator==");
      return {Kind::object, i64, &typeid(T),
              [](const void* a, const void* b) { return *static_cast<const T*>(a) == *static_cast<const T*>(b); },
              [](const void* value) -> std::shared_ptr<const void> {
                return std::make_shared<T>(*static_cast<const T*>(value));
              }};
    }
  }
};

/// One argument of a call. It refers to the caller's object.
struct Argument {
  enum class Kind : uint8_t { array, nothing, number, object };
  Kind kind;
  const void* object;
  DType number_type = i64;
  const std::type_info* type = nullptr;

  template <class T>
  static Argument of(const T& value) {
    static_assert(!std::is_pointer_v<T>, "a pointer has no shape or device: pass Array::wrap(pointer, ...)");
    if constexpr (std::is_arithmetic_v<T>) {
      return {Kind::number, &value, dtype_of<T>()};
    } else if constexpr (std::is_same_v<T, std::nullopt_t>) {
      return {Kind::nothing, nullptr};
    } else if constexpr (std::is_same_v<T, std::optional<Array>>) {
      return value ? of(*value) : of(std::nullopt);
    } else {
      return {std::is_same_v<T, Array> ? Kind::array : Kind::object, &value, i64, &typeid(T)};
    }
  }
};

/// `value` points to a T or, for an integer, to an int64_t.
template <class T>
T traced_value(const void* value) {
  return static_cast<T>(*static_cast<const std::conditional_t<std::is_integral_v<T>, int64_t, T>*>(value));
}

using AnyFunction = void (*)();
using Invoker = void (*)(AnyFunction, const void* const*);

template <class... Parameters, size_t... I>
Invoker invoker(std::index_sequence<I...> /*indices*/) {
  return [](AnyFunction function, [[maybe_unused]] const void* const* values) {
    reinterpret_cast<void (*)(Parameters...)>(function)(traced_value<std::remove_cvref_t<Parameters>>(values[I])...);
  };
}

class KernelCache;
class TunerState;
struct KernelAccess;

}  // namespace detail

/// A kernel function, with the programs compiled from it so far. Keep it for as long as you call it; copies share
/// those programs, and any thread may call it.
///
/// | parameter                   | argument | a new program for each                           |
/// | Tensor                      | Array    | element type, rank, kind of stride and alignment |
/// | std::optional<Tensor>       | or none  | the same, and whether it is given                |
/// | std::vector<Tensor>         | of Array | the same for each, and their number              |
/// | Texture                     | Texels   | element type, rank and channels                  |
/// | Tile                        | number   | C++ type                                         |
/// | integer, enum, or with `==` | the same | value                                            |
class Kernel {
  struct OnStream {
    const Kernel& kernel;
    Stream stream;
    template <class... Arguments>
    void operator()(const Arguments&... arguments) const {
      kernel.call(stream, std::array<detail::Argument, sizeof...(Arguments)>{detail::Argument::of(arguments)...});
    }
    /// The same, but if the program needs more shared memory than the chip has, it queues nothing and returns false.
    template <class... Arguments>
    [[nodiscard]] bool if_it_fits(const Arguments&... arguments) const {
      return kernel.call_if_it_fits(
          stream, std::array<detail::Argument, sizeof...(Arguments)>{detail::Argument::of(arguments)...});
    }
  };

 public:
  /// The name shows in reports and profilers.
  template <class... Parameters>
  explicit Kernel(void (*function)(Parameters...), const std::string& name = "kernel", SourceLine where = SourceLine())
      : Kernel(reinterpret_cast<detail::AnyFunction>(function),
               detail::invoker<Parameters...>(std::index_sequence_for<Parameters...>()),
               {detail::Parameter::of<std::remove_cvref_t<Parameters>>()...}, name, where) {}

  template <class Lambda, class = decltype(&Lambda::operator())>
  explicit Kernel(const Lambda& lambda, const std::string& name = "kernel", SourceLine where = SourceLine())
      : Kernel(plain_function(lambda), name, where) {}

  /// Runs on the arrays' device. On a GPU it returns as soon as the work is queued.
  template <class... Arguments>
  void operator()(const Arguments&... arguments) const {
    on(Stream())(arguments...);
  }

  /// `kernel.on(stream)(x, y)`, or `kernel.on(stream).if_it_fits(x, y)`
  OnStream on(const Stream& stream) const { return {*this, stream}; }

  /// Compiles for these arguments, and runs nothing.
  template <class... Arguments>
  Report explain(const Arguments&... arguments) const {
    return tegula::explain([&] { (*this)(arguments...); })[0];
  }

 private:
  friend class detail::TunerState;
  friend struct detail::KernelAccess;
  Kernel(detail::AnyFunction function, detail::Invoker invoke, std::vector<detail::Parameter> parameters,
         const std::string& name, SourceLine where);
  explicit Kernel(std::shared_ptr<detail::KernelCache> cache) : cache_(std::move(cache)) {}
  void call(const Stream& stream, std::span<const detail::Argument> arguments) const;
  bool call_if_it_fits(const Stream& stream, std::span<const detail::Argument> arguments) const;

  template <class Lambda>
  static auto plain_function(const Lambda& lambda) {
    static_assert(
        requires { +lambda; }, "a kernel captures nothing: pass what it needs as arguments");
    return +lambda;
  }

  std::shared_ptr<detail::KernelCache> cache_;
};

}  // namespace tegula
