// For a direction u of the inputs and a cotangent v, <v, J u> by central differences must equal <J' v, u>.
#include <cmath>
#include <numeric>

#include "generator.h"
#include "runtime/observers.h"
#include "support/text.h"
#include "trial.h"

namespace tegula::fuzz {
namespace {

struct SmoothRecipe {
  Choices* choices;
  /// Where the kernel's own choices start. It may be traced more than once.
  size_t position;
  bool operator==(const SmoothRecipe&) const = default;
};

void smooth_kernel(std::vector<Tensor> inputs, Texture texture, Tensor out, Tile number, SmoothRecipe recipe) {
  recipe.choices->rewind(recipe.position);
  Generator(*recipe.choices, inputs[0], inputs[1], std::move(texture), number, false).write_smooth(out);
}

/// Seeded numbers in an array of any strides, and a direction in which to move them.
class Variable {
 public:
  Variable(Choices& choose, const Shape& shape, bool is_input, uint32_t seed) : shape_(shape) {
    auto [view, whole] = any_array(choose, shape, f64, Device::cpu(), is_input, false);
    strides_ = view.strides();
    start_ = static_cast<double*>(view.data()) - static_cast<double*>(whole.data());
    std::mt19937 engine(seed);
    for (int64_t i = 0; i < whole.element_count(); ++i) {
      values_.push_back(7 * std::ldexp(engine(), -32));
      direction_.push_back(std::ldexp(engine(), -31) - 1);
    }
  }

  Array at(double step, Device device, double weight = 1) const {
    std::vector<double> moved;
    for (size_t i = 0; i < values_.size(); ++i) moved.push_back(weight * values_[i] + step * direction_[i]);
    return Array::from(moved, {std::ssize(moved)}, f64, device).as_strided(shape_, strides_, start_);
  }
  std::vector<double> direction() const { return at(1, Device::cpu(), 0).to_vector<double>(); }

 private:
  Shape shape_, strides_;
  int64_t start_;
  std::vector<double> values_, direction_;
};

Shape any_shape(Choices& choose) {
  return {choose.among({2, 5}), choose.among({8, 9, 1}), choose.among({16, 21, 40, 3})};
}

Shape with_first(int64_t count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

double inner_product(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

class GradientTrial {
 public:
  explicit GradientTrial(Choices& choose)
      : shape_(any_shape(choose)),
        result_(with_first(choose.among({2, 1, 3}), shape_)),
        x_(choose, shape_, true, 1),
        are_twins_(choose.rarely(8)),
        y_(are_twins_ ? x_ : Variable(choose, choose.rarely(4) ? any_shape(choose) : shape_, true, 2)),
        out_(choose, result_, false, 3),
        cotangent_(choose, result_, false, 4),
        dx_(choose, shape_, false, 5),
        wants_y_(!choose.rarely(4) || are_twins_),
        options_{.deterministic = choose.rarely(5)},
        saves_(choose.rarely(2)),
        number_(choose.among({1, 0, 2, -1})),
        recipe_{&choose, choose.position()} {}

  /// Those of x, of y if it is wanted, and of the result's old values if the kernel loads those; one after the other.
  std::vector<double> gradients(Device device) {
    Array x = x_.at(0, device), y = are_twins_ ? x : y_.at(0, device), dx = dx_.at(0, device),
          dout = cotangent_.at(0, device);
    Array dy = Array::from(std::vector(y.element_count(), NAN), y.shape(), f64, device);
    Array out = out_.at(0, device);
    Texels texels = any_texels(device);
    {
      runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& /*call*/) {
        loads_out_ = program.loaded().contains(3);
      });
      kernel_(std::vector{x, y}, texels, out, number_, recipe_);
    }
    auto run = [&](const Backward& backward, const auto&... inputs) {
      if (!saves_ || loads_out_) return backward(inputs..., texels, WithGradient{out, dout}, number_, recipe_);
      Backward pending = backward.forward(inputs..., texels, WithGradient{out, dout}, number_, recipe_);
      saved_results = out.to_vector<double>();
      pending(inputs..., texels, WithGradient{out, dout}, number_, recipe_);
    };
    if (wants_y_) run(Backward(kernel_, options_), std::vector<WithGradient>{{x, dx}, {y, dy}});
    // A list has gradients for all of its arrays or for none, so this kernel takes the two apart.
    if (!wants_y_) run(Backward(apart_, options_), WithGradient{x, dx}, y);
    return joined_values({dx.to_vector<double>(), dy.to_vector<double>(), dout.to_vector<double>()});
  }

  std::vector<double> direction() const { return joined_values({x_.direction(), y_.direction(), out_.direction()}); }

  /// <v, result>, a step along the direction.
  double loss(double step) const {
    return inner_product(results(step), cotangent_.at(0, Device::cpu()).to_vector<double>());
  }

  std::vector<double> results(double step) const {
    Device device = Device::reference();
    Array out = out_.at(loads_out_ ? step : 0, device);
    kernel_(std::vector{x_.at(step, device), y_.at(wants_y_ ? step : 0, device)}, any_texels(device), out, number_,
            recipe_);
    return out.to_vector<double>();
  }

  /// What the kernel gave when it last saved residuals, if it has.
  std::vector<double> saved_results;

 private:
  static Texels any_texels(Device device) { return Texels(Array::zeros({1, 1, 1}, f32, device)); }

  std::vector<double> joined_values(const std::array<std::vector<double>, 3>& parts) const {
    std::vector<double> all = parts[0];
    if (wants_y_) all.insert(all.end(), parts[1].begin(), parts[1].end());
    if (loads_out_) all.insert(all.end(), parts[2].begin(), parts[2].end());
    return all;
  }

  Shape shape_, result_;
  Variable x_;
  /// Whether y is x itself.
  bool are_twins_;
  Variable y_, out_, cotangent_, dx_;
  bool wants_y_, loads_out_ = false;
  BackwardOptions options_;
  /// Whether the forward kernel runs in the form that saves residuals.
  bool saves_;
  int number_;
  SmoothRecipe recipe_;
  Kernel kernel_{smooth_kernel, "smooth"};
  Kernel apart_{[](Tensor x, Tensor y, Texture texture, Tensor out, Tile number, SmoothRecipe recipe) {
                  smooth_kernel({x, y}, std::move(texture), std::move(out), number, recipe);
                },
                "smooth"};
};

std::string disagreement(GradientTrial& trial, const std::vector<Device>& devices, Device& current) {
  std::vector<double> expected = trial.gradients(current), direction = trial.direction();
  double derived = inner_product(expected, direction), scale = 1 + std::sqrt(inner_product(expected, expected)),
         slope = 0;
  // A step may cross a kink or a jump, but hardly each of these. A chaotic recurrence needs the shortest.
  auto difference = [&](double step) { return (trial.loss(step) - trial.loss(-step)) / (2 * step); };
  auto is_near = [&](double estimate) { return std::abs((slope = estimate) - derived) < 1e-5 * scale; };
  bool agrees = std::ranges::any_of(std::array{1e-6, 1e-8, 1e-5, 1e-9, 1e-10}, [&](double step) {
    // Richardson's extrapolation takes away the error that comes from the curvature.
    double plain = difference(step);
    return is_near(plain) || is_near((4 * difference(step / 2) - plain) / 3);
  });
  if (!agrees) return cat("the gradient gives a slope of ", fixed(derived, 6), ", not ", fixed(slope, 6));
  for (Device device : devices) {
    std::vector<double> actual = trial.gradients(current = device);
    // A chaotic recurrence magnifies the devices' different roundings as much as it does its gradient.
    auto is_close = [&](double a, double b) { return std::abs(a - b) < std::max(1e-8, 1e-11 * scale) * scale; };
    if (!trial.saved_results.empty() && !std::ranges::equal(trial.saved_results, trial.results(0), is_close))
      return "the kernel gives other results when it saves residuals";
    auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin(), is_close);
    if (got != actual.end())
      return cat("element ", got - actual.begin(), " is ", fixed(*got, 6), ", not ", fixed(*wanted, 6));
  }
  return "";
}

}  // namespace

void run_with_gradient(Choices& choose, Device device) {
  WarningScope quiet([](const Warning&) {});
  choose.rewind();
  GradientTrial trial(choose);
  trial.loss(0);
  trial.gradients(device);
}

Verdict judge_gradient(Choices& choices, const std::vector<Device>& devices) {
  WarningScope quiet([](const Warning&) {});
  choices.rewind();
  Device current = Device::reference();
  bool has_run = false;
  try {
    GradientTrial trial(choices);
    trial.loss(0);
    has_run = true;
    std::string reason = disagreement(trial, devices, current);
    return {reason.empty() ? Verdict::Kind::agrees : Verdict::Kind::is_wrong, cat("on ", current, ", ", reason)};
  } catch (const std::exception& error) {
    std::string message = error.what();
    auto says = [&](const char* part) { return message.find(part) != std::string::npos; };
    // Only the author's own kernel may lack a fill.
    bool is_fair =
        (says("fill(") && !has_run) || says("smaller tiles") || says("cannot be read again") || says("share memory");
    return {is_fair ? Verdict::Kind::is_refused : Verdict::Kind::is_wrong,
            cat("on ", current, ", ", message.substr(0, 400))};
  }
}

}  // namespace tegula::fuzz
