#include "trial.h"

#include <algorithm>
#include <utility>

#include "generator.h"
#include "ir/printer.h"
#include "runtime/observers.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::fuzz {
namespace {

struct Recipe {
  Choices* choices;
  bool multiplies, is_regular, avoids_threads;
  bool operator==(const Recipe&) const = default;
};

void random_kernel(std::vector<Tensor> inputs, Texture texture, Tensor out, Tile number, Recipe recipe) {
  Generator generator(*recipe.choices, inputs[0], inputs[1], std::move(texture), number, recipe.avoids_threads);
  if (recipe.multiplies) {
    generator.write_products(out, recipe.is_regular);
  } else {
    generator.write_tiles(out);
  }
}

bool is_fair_refusal(const std::string& message) {
  return std::ranges::any_of(std::array{"fill(", "smaller tiles"},
                             [&](const char* part) { return message.find(part) != std::string::npos; });
}

std::string first_difference(const std::vector<double>& actual, const std::vector<double>& expected) {
  auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  return got == actual.end()
             ? ""
             : cat("element ", got - actual.begin(), " is ", fixed(*got, 1), ", not ", fixed(*wanted, 1));
}

}  // namespace

std::pair<Array, Array> any_array(Choices& choose, const Shape& shape, DType dtype, Device device, bool is_input,
                                  bool is_regular) {
  auto rank = static_cast<int>(shape.size());
  bool is_tidy = is_regular || !choose.rarely(3), is_transposed = choose.rarely(4);
  Shape strides(rank);
  int64_t span = is_tidy ? 1 : choose.among({1, 1, 1, 2}), start = is_tidy ? 0 : choose.among({0, 1, 2, 4});
  for (int rung = rank - 1; rung >= 0; --rung) {
    int axis = is_transposed && rung >= rank - 2 ? 2 * rank - 3 - rung : rung;
    strides[axis] = span;
    span = round_up(span * shape[axis], choose.among({is_regular ? 16 : 1, is_tidy ? 16 : 3, is_tidy ? 16 : 1}));
  }
  int64_t total = start + span + 4;
  int odd_axis = choose.below(rank);
  if (!is_tidy && choose.rarely(4)) {
    start += strides[odd_axis] * (shape[odd_axis] - 1);
    strides[odd_axis] *= is_input && choose.rarely(2) ? 0 : -1;
  }
  std::minstd_rand engine(total);
  std::vector<int8_t> values(total, 13);
  for (int8_t& value : values) value = is_input ? static_cast<int8_t>(engine() % 7) : value;
  Array whole = Array::from(values, {total}, dtype, device);
  return {whole.as_strided(shape, strides, start), whole};
}

Array run_program(Choices& choose, Device device) {
  // Random programs fall into every trap on purpose.
  WarningScope quiet([](const Warning&) {});
  choose.rewind();
  bool multiplies = choose.rarely(10), is_regular = multiplies && !choose.rarely(3);
  DType dtype = multiplies ? choose.among({f16, bf16, f16, bf16, i8, f32, e4m3, is_regular ? f16 : f64})
                           : choose.among({f32, i32, bf16, u8, f64, f16, i64, i8, i16});
  Shape shape{choose.among({2, 5}), choose.among({8, 9, 16, 1}), choose.among({16, 21, 40, 3})}, other = shape,
                                                                                                 result = shape;
  if (multiplies) {
    shape = {2, choose.among({32, 70, 130}), choose.among({32, 48, 47, 33})};
    other = {1, choose.rarely(4) ? 40 : shape[2], choose.rarely(2) ? shape[2] : 16};
    if (is_regular) other = {1, shape[2], shape[2]};
    result = {1, shape[1], choose.among({32, 19})};
  }
  result.insert(result.begin(), choose.among({2, 1, 3}));
  Array x = any_array(choose, shape, dtype, device, true, is_regular).first;
  DType other_dtype = !multiplies && choose.rarely(4) ? choose.among({f32, u8, f16}) : dtype;
  Array y = !multiplies && choose.rarely(8) ? x : any_array(choose, other, other_dtype, device, true, is_regular).first;
  auto [out, memory] =
      any_array(choose, result, multiplies ? choose.among({f16, f32}) : dtype, device, false, is_regular);
  int number = choose.among({1, 0, 2, -1});
  bool avoids_threads = device == Device::reference() || device == Device::cpu();
  TextureOptions options{choose.rarely(3) ? TextureOptions::Filter::nearest : TextureOptions::Filter::linear};
  if (choose.rarely(2)) options.outside = TextureOptions::Outside::zeros;
  Texels texels(any_array(choose, {3, 4, choose.among({1, 2})}, f32, device, true, false).first, options);
  Kernel(random_kernel, "random")(std::vector{x, y}, texels, out, number,
                                  Recipe{&choose, multiplies, is_regular, avoids_threads});
  return memory;
}

Verdict judge(Choices& choices, const std::vector<Device>& devices) {
  Device current = Device::reference();
  try {
    std::vector<double> expected = run_program(choices, current).to_vector<double>();
    for (Device device : devices) {
      std::string difference = first_difference(run_program(choices, current = device).to_vector<double>(), expected);
      if (!difference.empty()) return {Verdict::Kind::is_wrong, cat("on ", device, ", ", difference)};
    }
    return {Verdict::Kind::agrees};
  } catch (const std::exception& error) {
    bool is_fair = dynamic_cast<const Error*>(&error) != nullptr && is_fair_refusal(error.what());
    return {is_fair ? Verdict::Kind::is_refused : Verdict::Kind::is_wrong,
            cat("on ", current, ", ", std::string(error.what()).substr(0, 400))};
  }
}

std::vector<int> shrunk(std::vector<int> made, const std::function<bool(Choices&)>& is_wrong) {
  int tries_left = 3000;
  auto is_better = [&](const std::vector<int>& candidate) {
    Choices choices(candidate);
    if (--tries_left < 0 || !is_wrong(choices)) return false;
    std::vector<int> used = choices.used();
    if (std::pair(used.size(), used) >= std::pair(made.size(), made)) return false;
    made = used;
    return true;
  };
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    // Long runs of choices first, then short ones: set to 0, and then left out.
    for (int step : {64, 16, 4, 1, -8, -4, -2, -1}) {
      for (int first = 0, length = std::abs(step); first<std::ssize(made); first += step> 0 ? length : 1) {
        std::vector<int> candidate = made;
        auto begin = candidate.begin() + first, end = begin + std::min<int64_t>(length, candidate.end() - begin);
        if (std::all_of(begin, end, [](int choice) { return choice == 0; }) && step > 0) continue;
        if (step > 0) {
          std::fill(begin, end, 0);
        } else {
          candidate.erase(begin, end);
        }
        has_shrunk = is_better(candidate) || has_shrunk;
      }
    }
  }
  return made;
}

std::string describe_program(const std::vector<int>& made, bool is_gradient) {
  std::vector<std::string> numbers;
  numbers.reserve(made.size());
  for (int number : made) numbers.push_back(cat(number));
  std::string text = cat("--replay ", joined(numbers, ","), '\n');
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
    text += cat(call.describe(program.source()), '\n', to_string(is_gradient ? program.traced() : program.masked()));
  });
  try {
    Choices choices(made);
    if (is_gradient) run_with_gradient(choices, Device::sim());
    if (!is_gradient) run_program(choices, Device::sim());
  } catch (const std::exception& error) {
    text += error.what();
  }
  return text;
}

}  // namespace tegula::fuzz
