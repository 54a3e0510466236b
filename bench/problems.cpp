#include "problems.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

/// The standard fixes the engine's numbers, but not those of its distributions.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  bool chance(double share) { return fraction() < share; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  /// Each doubling is equally likely.
  int64_t between(int64_t least, int64_t most) {
    return std::llround(least * std::pow(static_cast<double>(most) / static_cast<double>(least), fraction()));
  }
  /// Mostly a round number, as a model's widths are. A share of them is left as it falls.
  int64_t extent(int64_t least, int64_t most, double uneven_share) {
    int64_t size = between(least, most);
    if (chance(uneven_share)) return size;
    auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(size));
    int64_t step = std::min(one_of<int64_t>({8, 64, 128, power}), power);
    return std::max(size / step * step, least);
  }
  DType float_type() { return one_of({f32, f32, bf16, bf16, f16}); }

 private:
  double fraction() { return static_cast<double>(engine_()) / 0x1p32; }
  std::mt19937 engine_;
};

View row_major(DType dtype, const Shape& shape, const std::string& axes) {
  return {dtype, shape, dense_strides(shape), axes};
}

/// The same shape, dense, with `fastest` as the last axis in memory.
View with_fastest(View view, size_t fastest) {
  Shape order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + static_cast<int64_t>(fastest), order.begin() + static_cast<int64_t>(fastest) + 1,
              order.end());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0; stride *= view.shape[order[i]]) view.strides[order[i]] = stride;
  return view;
}

/// A matrix as the first third of wider rows, as a fused projection leaves its queries.
View as_a_slice(View view) {
  view.strides[0] *= 3;
  return view;
}

/// Enough elements that the largest array alone is larger than L2.
int64_t many(Dice& dice, DType dtype) { return dice.between(96 << 20, 256 << 20) / size_of(dtype); }

Problem draw_add(Dice& dice) {
  DType dtype = dice.float_type();
  int64_t columns = dice.extent(3, 65536, 0.4);
  View out = row_major(dtype, {many(dice, dtype) / columns, columns}, "ij");
  View other = dice.one_of({out, out, row_major(dtype, {columns}, "j"), row_major(dtype, {out.shape[0], 1}, "i."),
                            with_fastest(out, 0), columns >= 64 ? as_a_slice(out) : out});
  return {"add", {out, other, out}};
}

Problem draw_transpose(Dice& dice) {
  DType dtype = dice.float_type();
  int64_t elements = many(dice, dtype), longest = dice.one_of({256, 8192});
  int64_t rows = dice.extent(3, longest, 0.4);
  int64_t columns = dice.chance(0.3) ? elements / rows / 8 * 8 : dice.extent(3, longest, 0.4);
  int64_t batches = std::max<int64_t>(elements / rows / columns, 1);
  return {"transpose",
          {row_major(dtype, {batches, rows, columns}, "bij"), row_major(dtype, {batches, columns, rows}, "bji")}};
}

Problem draw_trilinear(Dice& dice) {
  DType dtype = dice.float_type();
  int64_t features = dice.extent(1, 512, 0.4), points = many(dice, dtype) / 8 / features;
  return {"trilinear",
          {row_major(dtype, {points, 8, features}, "nCf"), row_major(dice.one_of({dtype, f32}), {points, 3}, "nX"),
           row_major(dtype, {points, features}, "nf")}};
}

/// The input and the result of an operation along the last axis. If it takes `any_axis`, that may not be the last one
/// in memory.
std::vector<View> draw_rows(Dice& dice, bool any_axis, int64_t longest) {
  DType dtype = dice.float_type();
  int64_t elements = many(dice, dtype);
  if (any_axis && dice.chance(0.25)) {
    int64_t length = dice.extent(2, 32768, 0.3),
            inner = dice.extent(16, std::min<int64_t>(elements / length, 65536), 0.2);
    View view = with_fastest(row_major(dtype, {elements / length / inner, inner, length}, "biL"), 1);
    return {view, view};
  }
  int64_t length =
      dice.chance(0.85) ? dice.extent(4, 65536, 0.4) : dice.extent(65536, std::min(longest, elements), 0.3);
  View out = row_major(dtype, {elements / length, length}, "iL");
  return {length >= 64 && dice.chance(0.1) ? as_a_slice(out) : out, out};
}

Problem draw_norm(Dice& dice, const char* operation, int parameters) {
  std::vector<View> views = draw_rows(dice, false, 1 << 20);
  views.insert(views.begin() + 1, parameters, row_major(views[0].dtype, {views[0].shape[1]}, "L"));
  return {operation, views};
}

Problem draw_cross_entropy(Dice& dice) {
  DType dtype = dice.float_type();
  int64_t classes = dice.extent(10, 262144, 0.5), rows = many(dice, dtype) / classes;
  return {"cross_entropy",
          {row_major(dtype, {rows, classes}, "iC"), row_major(i64, {rows}, "i"), row_major(f32, {rows}, "i")}};
}

/// Images at random points, with their channels as planes or side by side.
Problem draw_grid_sample(Dice& dice) {
  DType dtype = dice.float_type();
  int64_t channels = dice.extent(1, 128, 0.3), height = dice.extent(16, 256, 0.3), width = dice.extent(16, 256, 0.3);
  int64_t points = height * width, images = std::max<int64_t>(many(dice, dtype) / 2 / channels / points, 1);
  View x = row_major(dtype, {images, channels, height, width}, "bcHW");
  return {"grid_sample",
          {dice.chance(0.5) ? with_fastest(x, 1) : x, row_major(f32, {images, points, 2}, "bpX"),
           row_major(dtype, {images, channels, points}, "bcp")}};
}

Problem draw_matmul(Dice& dice, DType dtype, const char* option, int64_t most_flops) {
  enum class Form : uint8_t { plain, shared_weight, batched };
  Form form = dice.one_of({Form::plain, Form::plain, Form::plain, Form::shared_weight, Form::batched});
  while (true) {
    int64_t batches = form == Form::plain ? 1 : dice.extent(2, 256, 0.3);
    int64_t least = form == Form::batched ? 32 : 128, most = form == Form::batched ? 2048 : 16384;
    int64_t m = dice.extent(form == Form::batched ? 32 : 1, form == Form::plain ? 16384 : 2048, 0.4);
    int64_t n = dice.extent(least, most, 0.06), k = dice.extent(least, most, 0.06), flops = 2 * batches * m * n * k;
    View a = row_major(dtype, {batches, m, k}, "bmK"), c = row_major(dtype, {batches, m, n}, "bmn");
    View b = form == Form::batched ? row_major(dtype, {batches, k, n}, "bKn") : row_major(dtype, {k, n}, "Kn");
    if (dice.chance(0.5)) b = with_fastest(b, b.shape.size() - 2);
    if (form != Form::shared_weight && m % 8 == 0 && dice.chance(0.2)) a = with_fastest(a, 1);
    Problem problem{"matmul", {a, b, c}, option, flops};
    if (flops <= most_flops && problem.bytes() >= 4 << 20 && problem.bytes() <= 1 << 29) return problem;
  }
}

Problem draw_attention(Dice& dice) {
  while (true) {
    DType dtype = dice.one_of({bf16, f16});
    int64_t batches = dice.extent(1, 64, 0.3), heads = dice.one_of({8, 12, 16, 32, 32, 64});
    int64_t key_heads = dice.chance(0.3) ? heads / 4 : heads, depth = dice.one_of({64, 64, 80, 96, 128, 128, 128, 256});
    int64_t queries = dice.extent(128, 8192, 0.3), keys = queries;
    bool is_causal = false;
    switch (dice.one_of({0, 1, 1, 2, 3})) {
      case 1: is_causal = true; break;
      case 2: keys = dice.extent(64, 2048, 0.3); break;
      case 3: queries = 1, keys = dice.extent(256, 32768, 0.7); break;
      default: break;
    }
    View q = row_major(dtype, {batches, heads, queries, depth}, "bhlD");
    View k = row_major(dtype, {batches, key_heads, keys, depth}, "bhSD"), out = q;
    // A projection leaves each token's heads side by side.
    if (dice.chance(0.5)) {
      for (View* view : {&q, &k}) view->strides = {view->strides[0], depth, view->shape[1] * depth, 1};
    }
    int64_t flops = (is_causal ? 2 : 4) * batches * heads * queries * keys * depth;
    Problem problem{"attention", {q, k, k, out}, is_causal ? "causal" : "", flops};
    if (flops <= 1'000'000'000'000 && problem.bytes() >= 4 << 20 && problem.bytes() <= 1 << 29) return problem;
  }
}

}  // namespace

std::string Problem::name() const {
  std::string text = operation;
  for (size_t i = 0; i + 1 < views.size(); ++i) {
    const View& view = views[i];
    if (i > 0 && view.shape == views[i - 1].shape && view.strides == views[i - 1].strides) continue;
    text += cat(' ', describe(view.dtype, view.shape));
    if (view.strides != dense_strides(view.shape)) text += cat(':', to_string(view.strides));
  }
  return option.empty() ? text : cat(text, ' ', option);
}

int64_t Problem::bytes() const {
  int64_t total = 0;
  for (const View& view : views) total += product(view.shape) * size_of(view.dtype);
  return total;
}

std::vector<Group> draw_problems(uint32_t seed, int count) {
  constexpr int64_t billion = 1'000'000'000;
  const std::vector<std::pair<const char*, std::function<Problem(Dice&)>>> kinds{
      {"add", draw_add},
      {"transpose", draw_transpose},
      {"trilinear", draw_trilinear},
      {"softmax",
       [](Dice& dice) {
         return Problem{"softmax", draw_rows(dice, true, 1 << 20)};
       }},
      {"cumsum",
       [](Dice& dice) {
         return Problem{"cumsum", draw_rows(dice, true, 1 << 26)};
       }},
      {"rms_norm", [](Dice& dice) { return draw_norm(dice, "rms_norm", 1); }},
      {"layer_norm", [](Dice& dice) { return draw_norm(dice, "layer_norm", 2); }},
      {"matmul in 16 bits",
       [](Dice& dice) {
         return draw_matmul(dice, dice.one_of({bf16, f16}), "", 600 * billion);
       }},
      {"matmul in tf32", [](Dice& dice) { return draw_matmul(dice, f32, "tf32", 300 * billion); }},
      {"matmul in f32", [](Dice& dice) { return draw_matmul(dice, f32, "", 50 * billion); }},
      {"matmul in f64", [](Dice& dice) { return draw_matmul(dice, f64, "", 50 * billion); }},
      {"attention", draw_attention},
      {"cross_entropy", draw_cross_entropy},
      {"grid_sample", draw_grid_sample}};
  std::vector<Group> groups;
  for (const auto& [name, draw] : kinds) {
    Dice dice(100 * seed + groups.size());
    Group& group = groups.emplace_back(Group{name, {}});
    for (int i = 0; i < count; ++i) group.problems.push_back(draw(dice));
  }
  return groups;
}

}  // namespace tegula::bench
