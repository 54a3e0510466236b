// What a program of real numbers has in place of whole-number arithmetic, so that it meets every rule of the
// derivative.
#include "generator.h"
#include "support/numbers.h"

namespace tegula::fuzz {
namespace {

constexpr int smooth_function_count = 16;

/// `a` and `b` lie between 0 and 7.
Tile smooth_function(int kind, const Tile& a, const Tile& b) {
  switch (kind) {
    case 0: return a * b;
    case 1: return a - 2 * b;
    case 2: return a / (b + 1);
    case 3: return maximum(a, b) - 0.5 * minimum(a, 3);
    case 4: return where(a < b, a, -b);
    case 5: return exp(a / 4) + exp2(-b) + expm1(a / 8);
    case 6: return log(a + 1) + log2(b + 1) + log1p(a);
    case 7: return sqrt(a + 1) + rsqrt(b + 1);
    case 8: return cos(a) + tan(b / 8) + tanh(a - 3) + erf(b - 3);
    case 9: return asin(a / 8) + acos(b / 8) + atan2(a - 3, b + 1);
    case 10: return pow(a + 1, b / 4);
    case 11: return abs(a - 3.3) + floor(b) + (a + 9) % (b + 2.1);
    case 12: return fma(a, b, sigmoid(a - b));
    case 13: return lerp(a, b, a / 7);
    case 14: return a.fill(sum(b).fill(1));
    default: return with_gradient_of(a * b, stop_gradient(b) * a + stop_gradient(a) * b);
  }
}

}  // namespace

void Generator::write_smooth(const Tensor& out) {
  is_smooth_ = true;
  int kind = choose_.below(14);
  if (kind == 13) return write_passes(out);
  if (kind == 12) return write_ragged_rows(out);
  if (kind == 11) return write_summed_products(out);
  if (kind == 10) return write_attention(out);
  if (kind == 9) return write_stencil(out);
  if (kind == 8) return write_long_loop(out);
  if (kind == 7) return write_by_threads(out);
  if (kind >= 4) return write_tiles(out);
  most_elements_ = 300;
  Shape shape{choose_.among({1, 2}), choose_.among({4, 1, 16, 3}), choose_.among({8, 40, 5})};
  Tensor result = out[0];
  tile_index_ = grid(result.tiles(shape));
  scalars_.insert(scalars_.end(), tile_index_.begin(), tile_index_.end());
  Tile value = tile(shape, choose_.among({1, 1, 2, 2, 3}));
  // All the blocks along some axes add to one tile.
  if (choose_.rarely(4)) return void(atomic_add(own_tile(result, shape), value));
  Window own = result.tiles(shape)(tile_index_);
  store(own, choose_.rarely(4) ? value * load(own) : value);
}

Window Generator::own_tile(const Tensor& tensor, const Shape& shape) {
  std::vector<Tile> index;
  // The same in every block, but known only on the device.
  if (choose_.rarely(10)) return tensor.tile(shape, {0, 0, (load(y_.at(0, 0, 0)).fill(0) > 3).to(i32)});
  for (const Tile& own : tile_index_)
    index.push_back(!choose_.rarely(3) ? own : choose_.rarely(3) ? scalars_.back() : zeros({}, i64));
  if (!choose_.rarely(4)) return tensor.tiles(shape)(index);
  std::vector<Operand> at;
  for (int axis = 0; axis < 3; ++axis) {
    // With a step of 0, or one less than the extent, neighbours share elements.
    Tile along = arange(shape[axis]).reshape(with_extent({1, 1, 1}, axis, -1));
    if (choose_.rarely(12)) along = along * 0;
    at.emplace_back(index[axis] * (shape[axis] - (choose_.rarely(8) ? 1 : 0)) + along);
  }
  return tensor.at(at);
}

Tile Generator::smoothly_combined(const Shape& shape, int depth) {
  Tile a = tile(shape, depth - 1);
  if (choose_.rarely(8))
    return choose_.rarely(2) ? a.fill(choose_.below(3)) : where(condition(shape, choose_.below(3)), a, 1);
  Tile b = choose_.rarely(4) ? a : tile(choose_.rarely(4) ? with_extent(shape, choose_.below(3), 1) : shape, depth - 1);
  return small(smooth_function(choose_.below(smooth_function_count), a, b)).broadcast_to(shape);
}

Tile Generator::smoothly_reduced(const Shape& shape, int depth) {
  int kind = choose_.below(14), axis = choose_.below(3);
  if (kind < 2 && blocks_ == 0 && shape[0] <= 3) {
    int64_t inner = choose_.among({16, 3, 20});
    Tile a = tile({shape[0], shape[1], inner}, depth - 1), b = tile({1, inner, shape[2]}, depth - 1);
    if (choose_.rarely(4)) return small(maximum(dot(a - 3, b), 0));
    return small(kind == 0 ? dot(a, b) : dot(a.fill(0), b.fill(1)));
  }
  bool keeps_shape = kind >= 8 && kind < 12;
  Tile source = tile(keeps_shape ? shape : with_extent(shape, axis, extent_for(shape, axis)), depth - 1);
  ScanOptions options{.reverse = choose_.rarely(3)};
  Tile rate = cos(sum(source).fill(0));
  auto then = [&](const auto& a, const auto& b) { return std::vector{a[0] * b[0], a[1] * b[0] + b[1]}; };
  // A product of complex numbers, in which each result depends on both earlier ones.
  auto turned = [](const auto& a, const auto& b) {
    return std::vector{a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
  };
  auto reduced = [&] {
    switch (kind) {
      case 2: return amax(source, axis);
      case 3: return amin(source, axis);
      case 4: return prod(source / 4, axis);
      case 5: return sum(source);
      case 6: return reduce(source, axis, 0, [](const Tile& a, const Tile& b) { return a + b; });
      case 8: return cumsum(source, axis, options);
      case 9: return choose_.rarely(2) ? cummax(source, axis, options) : cumprod(source / 4, axis, options);
      case 10: {
        if (choose_.rarely(2))
          return scan(
              source / 8, axis, 0, [&](const Tile& a, const Tile& b) { return a + b + rate * a * b; }, options);
        std::vector<Tile> runs = choose_.rarely(2) ? scan({cos(source), sin(source)}, axis, {1, 0}, turned, options)
                                                   : scan({cos(source), source}, axis, {1, 0}, then, options);
        return choose_.rarely(2) ? runs[0] + runs[1] : runs[1];
      }
      case 11: return choose_.rarely(2) ? sort(source, axis) : top_k(source, axis, 1).values;
      case 12: return take_along(source, (index(shape, 2) % 9).broadcast_to(shape), axis);
      default: return sum(source, axis);
    }
  };
  return small(reduced()).broadcast_to(shape);
}

/// Long enough for each level of checkpoints, or else a sum with a branch in it.
Tile Generator::recurrence(const Shape& shape, int depth) {
  Tile state = tile(shape, depth - 1).fill(1), total = zeros(shape, f64), outer = tile(shape, 0).fill(2);
  int kind = choose_.below(4);
  Tile count = choose_.rarely(2) ? (x_.size(2) + shape[2] - 1) / shape[2] : any_scalar() + choose_.among({2, 5, 10});
  for (Tile k : range(loops_ > 1 ? minimum(count, 3) : minimum(count, 12))) {
    scalars_.push_back(k);
    Tile term = tile(shape, depth - 1).fill(0);
    if (kind == 0) state = 0.9 * state + term;
    if (kind == 1) state = state * cos(outer) + sin(state + term);
    if (kind == 2) when(k % 2 == 0, [&] { total += term * outer; });
    if (kind != 2) total -= state * term;
    scalars_.pop_back();
  }
  return small(state + total);
}

void Generator::write_by_threads(const Tensor& out) {
  auto [i] = grid({out.size(0)}, {.threads = 32});
  Tile outer = load(y_.at(0, 0, i)).fill(1);
  for (Thread t : threads()) {
    Tile n = t.index();
    exit_if(n >= out.size(3));
    Tile state = x_(0, 0, n), pair = load(y_.window({1, 1, 2}, {0, i, n})).fill(1);
    for (Tile k : range(n % 5)) {
      Tile term = load(x_.at(1, k, n / 2)).fill(0);
      when(term > 2, [&] { state = small(smooth_function(choose_.below(14), state, term) * outer); });
    }
    store(out.at(i, 0, 0, n), state * sum(pair * pair));
  }
}

}  // namespace tegula::fuzz
