#include "passes/analysis/contiguity.h"

#include <algorithm>
#include <numeric>

#include "ir/movement.h"
#include "ir/ranges.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t max_divisor = int64_t{1} << 30;

int64_t power_of_two(int64_t value) { return power_of_two_in(value, max_divisor); }
int64_t wrapping(Code code, int64_t a, int64_t b) { return evaluate(code, i64, i64, {a}, {b}).bits; }

/// Cuts an axis's runs to a divisor of their length. Elements from the middle of the old runs then start runs too, so
/// less is known of the divisor.
void shorten(Contiguity& contiguity, int axis, int64_t run) {
  Contiguity::Axis& steps = contiguity.axes[axis];
  if (run == steps.run) return;
  contiguity.divisor = std::min(contiguity.divisor, power_of_two(wrapping(Code::multiply, steps.stride, run)));
  steps = {run, run == 1 ? 0 : steps.stride};
}

/// Keeps only the runs in which nothing changes.
Contiguity constant_part(Contiguity contiguity) {
  for (int axis = 0; axis < std::ssize(contiguity.axes); ++axis) {
    if (contiguity.axes[axis].stride != 0) shorten(contiguity, axis, 1);
  }
  return contiguity;
}

void shorten_to_common_runs(Contiguity& a, Contiguity& b) {
  for (int axis = 0; axis < std::ssize(a.axes); ++axis) {
    int64_t run = std::gcd(a.axes[axis].run, b.axes[axis].run);
    shorten(a, axis, run);
    shorten(b, axis, run);
  }
}

class Analysis {
 public:
  explicit Analysis(const Function& function) : function_(function) {
    for (int id = 0; id < function.value_count(); ++id) {
      Value value{id};
      results.push_back({std::vector<Contiguity::Axis>(function.shape(value).size()), known_divisor(value)});
    }
    walk(function.body, [&](const Op& op) {
      if (op.results.size() != 1 || function.shape(op.result()).empty()) return;
      Contiguity& result = results[op.result().id];
      if (op.code == Code::iota) result = {{{function.shape(op.result())[0], 1}}, max_divisor};
      if (is_elementwise(op.code)) result = elementwise(op);
      if (is_movement(op.code)) result = movement(op);
      result.divisor = std::max(result.divisor, known_divisor(op.result()));
    });
  }

  std::vector<Contiguity> results;

 private:
  int64_t known_divisor(Value value) const { return std::min(divisor(function_.range(value)), max_divisor); }

  Contiguity spread(Value value, const Shape& shape) const {
    Contiguity contiguity = results[value.id];
    const Shape& from = function_.shape(value);
    contiguity.axes.resize(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (from.empty() || from[axis] == 1) contiguity.axes[axis] = {shape[axis], 0};
    }
    return contiguity;
  }

  /// Whether the operation cannot wrap. This is assumed for i64, since an offset that wraps is out of bounds anyway.
  bool is_exact(const Op& op) const {
    DType dtype = function_.dtype(op.result());
    return dtype == i64 || (is_signed(dtype) && !may_wrap(function_, op));
  }

  Contiguity elementwise(const Op& op) const {
    const Shape& shape = function_.shape(op.result());
    Value first = op.operands.front(), last = op.operands.back();
    Contiguity a = spread(first, shape), b = spread(last, shape);
    std::optional<Number> constant = function_.constant(last);
    bool is_natural = is_signed(function_.dtype(first)) && function_.range(first).min >= 0;
    switch (op.code) {
      case Code::add:
      case Code::subtract:
        if (is_exact(op)) return sum(op.code, a, b);
        break;
      case Code::multiply:
        if (constant && is_exact(op)) return scaled(a, constant->bits);
        break;
      case Code::cast:
        if (is_signed(function_.dtype(first)) && is_signed(function_.dtype(op.result())) &&
            fits(function_.range(first), function_.dtype(op.result()))) {
          return a;
        }
        break;
      case Code::divide:
      case Code::remainder:
        if (is_natural && function_.shape(last).empty()) return divided(a, b.divisor, op.code == Code::remainder);
        break;
      case Code::shift_right:
        if (is_natural && constant && constant->bits > 0 && constant->bits < 62) {
          return divided(a, int64_t{1} << constant->bits, false);
        }
        break;
      case Code::bit_and:
        if (is_natural && constant) return divided(a, power_of_two(wrapping(Code::add, constant->bits, 1)), true);
        break;
      case Code::bit_xor:
        // A swizzle: it leaves alone the bits below those that its second operand can flip.
        if (is_natural && known_divisor(last) > 1) {
          a = divided(a, known_divisor(last), true);
          b = constant_part(b);
          shorten_to_common_runs(a, b);
          return a;
        }
        break;
      default: break;
    }
    // Any other operation is still constant wherever all its operands are.
    Contiguity result = constant_part(a);
    for (Value operand : op.operands) {
      Contiguity other = constant_part(spread(operand, shape));
      shorten_to_common_runs(result, other);
    }
    return {result.axes, 1};
  }

  static Contiguity sum(Code code, Contiguity a, Contiguity b) {
    shorten_to_common_runs(a, b);
    for (size_t axis = 0; axis < a.axes.size(); ++axis) {
      a.axes[axis].stride = wrapping(code, a.axes[axis].stride, b.axes[axis].stride);
    }
    return {a.axes, std::min(a.divisor, b.divisor)};
  }

  static Contiguity scaled(Contiguity a, int64_t factor) {
    for (Contiguity::Axis& axis : a.axes) axis.stride = wrapping(Code::multiply, axis.stride, factor);
    return {a.axes, std::min(a.divisor * power_of_two(factor), max_divisor)};
  }

  /// The quotient or the remainder of a division by a multiple of `granule`. Within an aligned unit-stride run of at
  /// most `granule` elements, the quotient is constant and the remainders are consecutive.
  static Contiguity divided(Contiguity a, int64_t granule, bool remainder) {
    auto unit = std::find_if(a.axes.rbegin(), a.axes.rend(), [](auto axis) { return axis.stride == 1; });
    int along = static_cast<int>(a.axes.rend() - unit) - 1;
    for (int axis = 0; axis < std::ssize(a.axes); ++axis) {
      if (axis != along && a.axes[axis].stride != 0) shorten(a, axis, 1);
    }
    if (along >= 0) {
      shorten(a, along, std::gcd(a.axes[along].run, std::min(a.divisor, granule)));
      if (!remainder) a.axes[along].stride = 0;
    }
    return {a.axes, remainder ? std::min(a.divisor, granule) : 1};
  }

  Contiguity unfolded(const Op& op, Contiguity from) const {
    auto unfold = op.as<Unfold>();
    Contiguity result;
    for (auto [axis, step] : unfolded_axes(unfold)) {
      // A patch may lie across the end of a run.
      if (unfold.steps[axis] > 0 && from.axes[axis].run != function_.shape(unfold.source)[axis]) shorten(from, axis, 1);
      auto [run, stride] = from.axes[axis];
      if (unfold.steps[axis] > 0 && run > 1) run = function_.shape(op.result())[result.axes.size()];
      result.axes.push_back({run, run == 1 ? 0 : wrapping(Code::multiply, stride, step)});
    }
    result.divisor = from.divisor;
    return result;
  }

  Contiguity movement(const Op& op) const {
    const Shape& shape = function_.shape(op.result());
    Value source = source_of(op);
    Contiguity from = results[source.id];
    if (op.code == Code::broadcast) return spread(source, shape);
    if (op.code == Code::reshape) return reshaped(from, function_.shape(source), shape);
    if (op.code == Code::unfold) return unfolded(op, from);
    if (op.code == Code::permute) {
      for (int axis = 0; axis < std::ssize(shape); ++axis)
        from.axes[axis] = results[source.id].axes[source_axis(op, axis)];
    } else if (op.code == Code::slice) {
      auto [sliced, axis, start] = op.as<Slice>();
      Contiguity::Axis& steps = from.axes[axis];
      if (steps.run == function_.shape(sliced)[axis]) {
        from.divisor = std::min(from.divisor, power_of_two(wrapping(Code::multiply, steps.stride, start)));
        steps.run = steps.run == 1 ? 1 : shape[axis];
      } else {
        shorten(from, axis, std::gcd(steps.run, std::gcd(start, shape[axis])));
      }
    }
    return from;
  }

  const Function& function_;
};

}  // namespace

int64_t Contiguity::alignment(int axis) const {
  Contiguity rest = *this;
  rest.axes[axis] = {};
  return constant_part(rest).divisor;
}

Contiguity reshaped(const Contiguity& contiguity, const Shape& from, const Shape& to) {
  Contiguity rest = contiguity, result{std::vector<Contiguity::Axis>(to.size())};
  for (const AxisGroup& group : reshape_groups(from, to)) {
    // Flatten the group: find the run that starts on its innermost axis and extends outwards while the axes are packed.
    Contiguity::Axis flat{1, contiguity.axes[group.from.back()].stride};
    bool goes_on = true;
    for (auto axis = group.from.rbegin(); axis != group.from.rend(); ++axis) {
      goes_on = goes_on && rest.axes[*axis].stride == wrapping(Code::multiply, flat.stride, flat.run);
      if (!goes_on) shorten(rest, *axis, 1);
      flat.run *= rest.axes[*axis].run;
      goes_on = goes_on && rest.axes[*axis].run == from[*axis];
    }
    // Then cut that run into the new axes, from the innermost outwards.
    for (auto axis = group.to.rbegin(); axis != group.to.rend() && flat.run > 1; ++axis) {
      int64_t run = std::gcd(flat.run, to[*axis]);
      result.axes[*axis] = {run, run == 1 ? 0 : flat.stride};
      flat = {flat.run / run, wrapping(Code::multiply, flat.stride, run)};
      if (run == to[*axis] || flat.run == 1) continue;
      rest.divisor = std::min(rest.divisor, power_of_two(flat.stride));
      break;
    }
  }
  return {result.axes, rest.divisor};
}

std::vector<Contiguity> analyse_contiguity(const Function& function) { return Analysis(function).results; }

}  // namespace tegula::passes
