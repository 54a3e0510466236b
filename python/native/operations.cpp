// Forward passes make their results. Backward passes fill the tensors that they are given.
#include <nanobind/stl/optional.h>
#include "bindings.h"
#include "gradients.h"
#include "shortcuts.h"

namespace tegula::python {
namespace {

using Object = nb::handle;

/// An argument as the operation takes it: tensors become arrays.
template <class T>
struct Passed {
  using Type = T;
  static T take(Exchange& /*call*/, T value) { return value; }
};
template <>
struct Passed<const Array&> {
  using Type = Object;
  static Array take(Exchange& call, Object tensor) { return call.take(tensor); }
};
template <>
struct Passed<const ops::MaybeArray&> {
  using Type = Object;
  static ops::MaybeArray take(Exchange& call, Object tensor) { return call.take_optional(tensor); }
};

template <class Result, class... Parameters>
void bind(nb::module_& module, const char* name, Result (*operation)(const Stream&, Parameters...)) {
  auto shortcuts = std::make_shared<Shortcuts>();
  auto call_operation = [operation, shortcuts](typename Passed<Parameters>::Type... passed) -> nb::object {
    CallKey key;
    if constexpr (!std::is_void_v<Result>) {
      (key.add(passed), ...);
      if (nb::object result = shortcuts->repeat(key); result.is_valid()) return result;
    }
    Exchange call;
    std::tuple<std::remove_cvref_t<Parameters>...> arguments{Passed<Parameters>::take(call, passed)...};
    auto work = [&](const Stream& stream) {
      return std::apply([&](const auto&... each) { return operation(stream, each...); }, arguments);
    };
    if constexpr (std::is_void_v<Result>) {
      call.run(work);
      return nb::none();
    } else {
      return shortcuts->learn(key, call, work);
    }
  };
  module.def(name, call_operation, (void(sizeof(Parameters)), nb::arg().none())...);
  if constexpr (!std::is_void_v<Result> && (std::is_same_v<Parameters, const Array&> && ...)) {
    // For the shortest calls: the result if there is a shortcut that nothing in PyTorch minds, else None.
    module.def((name + std::string("_again")).c_str(),
               [shortcuts](typename Passed<Parameters>::Type... passed) -> nb::object {
                 if (is_recorded(std::array{passed...})) return nb::none();
                 try {
                   CallKey key;
                   (key.add(passed), ...);
                   nb::object result = shortcuts->repeat(key);
                   return result.is_valid() ? result : nb::none();
                 } catch (const nb::python_error&) {
                   return nb::none();  // Some tensor has no memory. The full path deals with that.
                 }
               });
  }
}

/// The same elements, from the end of each row.
Array backwards(const Array& x) {
  Shape strides = x.strides();
  strides.back() = -strides.back();
  return x.as_strided(x.shape(), strides, (x.size(-1) - 1) * x.strides().back());
}

}  // namespace

void bind_operations(nb::module_& module) {
  using In = const Array&;
  using Maybe = const ops::MaybeArray&;
  using On = const Stream&;
  bind(
      module, "add", +[](On s, In a, In b) { return ops::add(a, b, s); });
  bind(
      module, "transpose", +[](On s, In x) { return ops::transpose(x, s); });
  bind(
      module, "trilinear", +[](On s, In feats, In points) { return ops::trilinear(feats, points, s); });
  bind(
      module, "softmax", +[](On s, In x) { return ops::softmax(x, s); });
  bind(
      module, "matmul", +[](On s, In a, In b, bool tf32) { return ops::matmul(a, b, {.tf32 = tf32}, s); });
  bind(
      module, "attention", +[](On s, In q, In k, In v, bool causal, std::optional<double> scale) {
        return ops::attention(q, k, v, {causal, scale}, s);
      });
  bind(
      module, "norm", +[](On s, In x, Maybe weight, Maybe bias, double eps, bool centres) {
        return centres ? ops::layer_norm(x, {weight, bias, eps}, s) : ops::rms_norm(x, {weight, bias, eps}, s);
      });
  bind(
      module, "cumsum", +[](On s, In x, bool from_the_end) {
        if (!from_the_end) return ops::cumsum(x, s);
        Array out = Array::empty(x.shape(), x.dtype(), x.device());
        ops::cumsum(backwards(x), backwards(out), s);
        return out;
      });
  bind(
      module, "grid_sample", +[](On s, In x, In points, int padding, bool align_corners) {
        return ops::grid_sample(x, points, {static_cast<ops::Padding>(padding), align_corners}, s);
      });

  bind(
      module, "sum_middle", +[](On s, In x, In out) { ops::sum_middle(x, out, s); });
  bind(
      module, "softmax_backward", +[](On s, In y, In g, In dx) { ops::softmax_backward(y, g, dx, s); });
  bind(
      module, "norm_backward",
      +[](On s, In x, In g, Maybe weight, double eps, bool centres, In dx, Maybe dweight, Maybe dbias) {
        ops::norm_backward(x, g, {weight, {}, eps}, centres, dx, dweight, dbias, s);
      });
  bind(
      module, "trilinear_backward", +[](On s, In feats, In points, In g, Maybe dfeats, Maybe dpoints) {
        ops::trilinear_backward(feats, points, g, dfeats, dpoints, s);
      });
  bind(
      module, "trilinear_second",
      +[](On s, In feats, In points, In g, In of_dfeats, In of_dpoints, In dfeats, In dpoints, In dg) {
        ops::trilinear_second(feats, points, g, of_dfeats, of_dpoints, dfeats, dpoints, dg, s);
      });
  bind(
      module, "grid_sample_backward",
      +[](On s, In x, In points, In g, int padding, bool align_corners, bool repeatable, Maybe dx, Maybe dpoints) {
        ops::grid_sample_backward(x, points, g, {static_cast<ops::Padding>(padding), align_corners}, repeatable, dx,
                                  dpoints, s);
      });
}

}  // namespace tegula::python
