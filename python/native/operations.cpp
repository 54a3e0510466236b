// Forward passes make their results. Backward passes fill the tensors that they are given.
#include <nanobind/stl/optional.h>
#include <numeric>
#include "attention_call.h"
#include "bindings.h"
#include "plain.h"
#include "recorded_call.h"
#include "shortcuts.h"

namespace tegula::python {
namespace {

using Object = nb::handle;

/// An argument as the operation takes it: tensors become arrays.
template <class T>
struct Passed {
  using Type = T;
  static bool needs_gradient(T /*value*/) { return false; }
  static T take(Exchange& /*call*/, T value) { return value; }
};
template <>
struct Passed<const Array&> {
  using Type = Object;
  static bool needs_gradient(Object tensor) { return !tensor.is_none() && pytorch::needs_gradient(tensor); }
  static Array take(Exchange& call, Object tensor) { return call.take(tensor); }
};
template <>
struct Passed<const ops::MaybeArray&> {
  using Type = Object;
  static bool needs_gradient(Object tensor) { return !tensor.is_none() && pytorch::needs_gradient(tensor); }
  static ops::MaybeArray take(Exchange& call, Object tensor) { return call.take_optional(tensor); }
};

/// One operation, and the ways in which Python reaches it.
template <class Result, class... Parameters>
class Operation {
 public:
  using Function = Result (*)(const Stream&, Parameters...);
  Operation(const char* name, Function function) : name_(name), function_(function) {}

  /// For `tegula`, which takes any library's arrays and records no gradients.
  nb::object direct(typename Passed<Parameters>::Type... passed) {
    if (pytorch::is_tensor(std::get<0>(std::tie(passed...))) && pytorch::is_thread_plain())
      return dispatched(passed...);
    Exchange exchange(Exchange::Thread::unchecked);
    return exchange.result_of(bound(exchange, passed...));
  }

  /// For `tegula.torch`. The operator costs more than a launch, so it is used only where PyTorch must see the call.
  nb::object eager(typename Passed<Parameters>::Type... passed) {
    find_operator();
    if (!pytorch::is_thread_plain()) return operator_(passed...);
    CallKey key(passed...);
    if (!key.is_plain()) return operator_(passed...);
    return recorded(by_shortcut(key, passed...), passed...);
  }

  /// For the shortest calls, before Python looks at their types: the result if a shortcut gives it, else None.
  nb::object again(typename Passed<Parameters>::Type... passed) {
    if (!pytorch::is_thread_plain()) return nb::none();
    CallKey key(passed...);
    if (!key.is_plain()) return nb::none();
    nb::object result = shortcuts_.repeat(key);
    return result.is_valid() ? recorded(std::move(result), passed...) : nb::none();
  }

  /// For the operator's kernel. PyTorch's dispatcher has already shown the call to all that watch the thread.
  nb::object dispatched(typename Passed<Parameters>::Type... passed) {
    if constexpr (std::is_void_v<Result>) {
      Exchange exchange(Exchange::Thread::cleared);
      exchange.run(bound(exchange, passed...));
      return nb::none();
    } else {
      if (CallKey key(passed...); key.is_plain()) return by_shortcut(key, passed...);
      Exchange exchange(Exchange::Thread::cleared);
      return exchange.result_of(bound(exchange, passed...));
    }
  }

 private:
  void find_operator() {
    if (recorder_.is_valid()) return;
    operator_ = nb::object(nb::module_::import_("tegula.torch._operators").attr(name_)).release();
    recorder_ = nb::object(nb::module_::import_("tegula.torch._registration").attr("RECORDERS")[name_]).release();
  }

  /// `result`, with a history if autograd needs one.
  nb::object recorded(nb::object result, typename Passed<Parameters>::Type... passed) {
    if (!(Passed<Parameters>::needs_gradient(passed) || ...)) return result;
    find_operator();
    // The objects that `cast` makes last until the end of the statement.
    return with_history(recorder_, std::array{nb::cast(passed).ptr()...}, result);
  }

  nb::object by_shortcut(const CallKey& key, typename Passed<Parameters>::Type... passed) {
    if (nb::object result = shortcuts_.repeat(key); result.is_valid()) return result;
    Exchange exchange(Exchange::Thread::cleared);
    return shortcuts_.learn(key, exchange, bound(exchange, passed...));
  }

  /// The operation with its arguments taken, as a function of the stream.
  auto bound(Exchange& exchange, typename Passed<Parameters>::Type... passed) const {
    std::tuple<std::remove_cvref_t<Parameters>...> arguments{Passed<Parameters>::take(exchange, passed)...};
    return [function = function_, arguments = std::move(arguments)](const Stream& stream) {
      return std::apply([&](const auto&... each) { return function(stream, each...); }, arguments);
    };
  }

  const char* name_;
  Function function_;
  Shortcuts shortcuts_;
  /// The operator under `torch.ops`, and the function that records a call for autograd alone.
  nb::handle operator_, recorder_;
};

/// Each way to reach the operation is a submodule, so the same name and arguments serve them all.
template <class Result, class... Parameters>
void bind(nb::module_& module, const char* name, Result (*function)(const Stream&, Parameters...)) {
  using Bound = Operation<Result, Parameters...>;
  auto operation = std::make_shared<Bound>(name, function);
  constexpr bool has_only_tensors = (std::is_same_v<Parameters, const Array&> && ...);
  auto define = [&](const char* way, auto method) {
    module.def_submodule(way).def(
        name,
        [operation, method](typename Passed<Parameters>::Type... passed) { return (*operation.*method)(passed...); },
        (void(sizeof(Parameters)), nb::arg().none())...);
  };
  define("dispatched", &Bound::dispatched);
  if constexpr (!std::is_void_v<Result>) {
    define("direct", &Bound::direct);
    define("eager", &Bound::eager);
    if constexpr (has_only_tensors && sizeof...(Parameters) > 1) define("again", &Bound::again);
  }
}

/// The same elements, from the end of each row.
Array backwards(const Array& x) {
  Shape strides = x.strides();
  strides.back() = -strides.back();
  return x.as_strided(x.shape(), strides, (x.size(-1) - 1) * x.strides().back());
}

/// The numbers are places in the lists of names in _exchange.py.
ops::SampleOptions sample_options(int padding, bool align_corners, int mode) {
  if (padding < 0 || padding > 2 || mode < 0 || mode > 2)
    ops::refuse("grid_sample", "padding and mode must be 0, 1 or 2");
  return {static_cast<ops::Padding>(padding), align_corners, static_cast<ops::Interpolation>(mode)};
}

using In = const Array&;
using Maybe = const ops::MaybeArray&;
using On = const Stream&;

/// Gives the result, the log-sum-exp and its remainder, which is empty unless the mask holds floats.
std::vector<Array> attention_forward(On s, In q, In k, In v, Maybe mask, Maybe seeds, Maybe query_starts,
                                     Maybe key_starts, bool causal, bool from_bottom_right, std::optional<double> scale,
                                     double dropout) {
  Shape shape = ops::attention_shape(q, k, v), rows(shape.begin(), shape.end() - 1);
  bool adds_mask = mask && is_float(mask->dtype());
  DType working = ops::working_type(q.dtype());
  Array out = Array::empty(shape, q.dtype(), q.device()), log_sum_exp = Array::empty(rows, working, q.device());
  Array remainder = Array::empty(adds_mask ? rows : Shape{0}, working, q.device());
  ops::attention_forward(q, k, v, {causal, scale, from_bottom_right, mask, dropout, seeds, query_starts, key_starts},
                         {out, log_sum_exp, adds_mask ? ops::MaybeArray(remainder) : std::nullopt}, s);
  return {out, log_sum_exp, remainder};
}

void attention_backward(On s, In q, In k, In v, Maybe mask, Maybe seeds, Maybe query_starts, Maybe key_starts, In out,
                        In log_sum_exp, Maybe remainder, In g, Maybe of_log_sum_exp, bool causal,
                        bool from_bottom_right, std::optional<double> scale, double dropout, bool repeatable, In dq,
                        In dk, In dv, Maybe dmask) {
  ops::attention_backward(q, k, v, {causal, scale, from_bottom_right, mask, dropout, seeds, query_starts, key_starts},
                          {out, log_sum_exp, remainder}, g, of_log_sum_exp, repeatable, {dq, dk, dv, dmask}, s);
}

/// Calls `write` with `x` and a new array like it, in views whose last axis is their last but one.
template <class Write>
Array along_columns(In x, const Write& write) {
  if (x.rank() < 2) throw Error("columns need two axes or more, but x is " + to_string(x));
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.end()[-2], axes.back());
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  write(x.permute(axes), out.permute(axes));
  return out;
}

Array softmax_of_columns(On s, In x) {
  return along_columns(x, [&](In from, In to) { ops::softmax(from, to, s); });
}

Array cumsum_of_columns(On s, In x, bool from_the_end) {
  return along_columns(x, [&](In from, In to) {
    from_the_end ? ops::cumsum(backwards(from), backwards(to), s) : ops::cumsum(from, to, s);
  });
}

/// Gives the losses and the log-sum-exp.
std::vector<Array> cross_entropy(On s, In logits, In targets, int64_t ignore_index, double label_smoothing) {
  auto rows = [&] { return Array::empty(targets.shape(), ops::working_type(logits.dtype()), logits.device()); };
  Array losses = rows(), log_sum_exp = rows();
  ops::cross_entropy_forward(logits, targets, {ignore_index, label_smoothing}, losses, log_sum_exp, s);
  return {losses, log_sum_exp};
}

/// Gives the mean, and one array with each row's log-sum-exp and then each row's loss.
std::vector<Array> mean_cross_entropy(On s, In logits, In targets, int64_t ignore_index, double label_smoothing) {
  int64_t rows = targets.element_count();
  Array mean = Array::empty({}, logits.dtype(), logits.device());
  Array terms = Array::empty({2 * rows}, ops::working_type(logits.dtype()), logits.device());
  Array losses = terms.narrow(0, rows, rows);
  ops::cross_entropy_forward(logits, targets, {ignore_index, label_smoothing}, losses, terms.narrow(0, 0, rows), s);
  ops::mean_of_losses(losses, targets, ignore_index, mean, s);
  return {mean, terms};
}

/// Whether an operator's kernel can be called on these arguments with nothing in PyTorch missing the call.
bool needs_no_dispatch(const nb::args& arguments) {
  for (nb::handle each : arguments) {
    if (each.is_none() || PyLong_Check(each.ptr()) || PyFloat_Check(each.ptr())) continue;
    if (!pytorch::plain_view(each) || pytorch::needs_gradient(each)) return false;
  }
  return pytorch::is_thread_plain();
}

}  // namespace

void bind_operations(nb::module_& module) {
  module.def("forward_that_saves_with", forward_that_saves_with);
  module.def("needs_no_dispatch", needs_no_dispatch);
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
  bind(module, "attention_forward", attention_forward);
  bind(module, "cross_entropy", cross_entropy);
  bind(module, "_mean_cross_entropy", mean_cross_entropy);
  bind(module, "softmax_of_columns", softmax_of_columns);
  bind(module, "cumsum_of_columns", cumsum_of_columns);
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
      module, "grid_sample", +[](On s, In x, In points, int padding, bool align_corners, int mode) {
        return ops::grid_sample(x, points, sample_options(padding, align_corners, mode), s);
      });

  bind(
      module, "sum_middle", +[](On s, In x, In out) { ops::sum_middle(x, out, s); });
  bind(module, "attention_backward", attention_backward);
  bind(
      module, "cross_entropy_backward",
      +[](On s, In logits, In targets, In log_sum_exp, In g, int64_t ignore_index, double label_smoothing) {
        Array dlogits = Array::empty(logits.shape(), logits.dtype(), logits.device());
        ops::cross_entropy_backward(logits, targets, {ignore_index, label_smoothing}, log_sum_exp, g, dlogits, s);
        return dlogits;
      });
  bind(
      module, "softmax_backward", +[](On s, In y, In g) {
        Array dx = Array::empty(y.shape(), y.dtype(), y.device());
        ops::softmax_backward(y, g, dx, s);
        return dx;
      });
  bind(
      module, "softmax_second", +[](On s, In y, In g, In of_dx, bool repeatable, In dy, In dg) {
        ops::softmax_second(y, g, of_dx, repeatable, dy, dg, s);
      });
  bind(
      module, "norm_backward",
      +[](On s, In x, In g, Maybe weight, Maybe bias, double eps, bool centres, In dx, Maybe dweight, Maybe dbias) {
        ops::norm_backward(x, g, {weight, bias, eps}, centres, dx, dweight, dbias, s);
      });
  bind(
      module, "norm_second", +[](On s, In x, In g, In of_dx, double eps, bool centres, bool repeatable, In dx, In dg) {
        ops::norm_second(x, g, of_dx, eps, centres, repeatable, dx, dg, s);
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
      +[](On s, In x, In points, In g, int padding, bool align_corners, int mode, bool repeatable, Maybe dx,
          Maybe dpoints) {
        ops::grid_sample_backward(x, points, g, sample_options(padding, align_corners, mode), repeatable, dx, dpoints,
                                  s);
      });
  bind(
      module, "grid_sample_second",
      +[](On s, In x, In points, In g, Maybe of_dx, Maybe of_dpoints, int padding, bool align_corners, int mode,
          bool repeatable, Maybe dx, In dpoints, In dg) {
        ops::grid_sample_second(x, points, g, of_dx, of_dpoints, sample_options(padding, align_corners, mode),
                                repeatable, dx, dpoints, dg, s);
      });
}

}  // namespace tegula::python
