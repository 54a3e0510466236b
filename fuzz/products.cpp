// Loops of one dot, or of two with masks and reductions between them, on every path and schedule.
#include "generator.h"

namespace tegula::fuzz {

Tile Generator::operand(const Tensor& matrix, const Shape& shape, const Tile& i, const Tile& j) {
  Tensor from = !is_regular_ && choose_.rarely(4) ? narrowed(matrix) : matrix;
  Tile value = choose_.rarely(3) ? transpose(load(from.permute({1, 0}).tile({shape[1], shape[0]}, {j, i})))
                                 : load(from.tile(shape, {i, j}));
  int kind = choose_.below(is_regular_ ? 10 : 12);
  return (kind == 11 ? minimum(value, 3) : kind == 10 ? value.fill(0) : value).to(x_.dtype());
}

Tile Generator::between_products(const Tile& sums, const Tile& row, const Tile& column) {
  Tile value = sums;
  for (int steps = choose_.below(3); steps > 0; --steps) {
    int kind = choose_.below(4), shift = choose_.among({0, 14, -7, 30});
    if (kind == 0) value = where(column <= row + shift, value, 1);
    if (kind == 1) value = where(column - row > shift || column / 8 < 1, 2, value);
    if (kind == 2) value = value - small(amax(value, 1)).to(value.dtype());
    if (kind == 3) value = value + small(sum(value, choose_.below(2))).to(value.dtype());
  }
  return (value.to(i32) & 3).to(x_.dtype());
}

void Generator::write_products(const Tensor& out, bool is_regular) {
  is_regular_ = is_regular;
  if (is_regular) require(x_.size(2) == y_.size(1) && y_.size(1) == y_.size(2));
  int64_t m = is_regular ? choose_.among({64, 128, 128, 40, 192}) : choose_.among({16, 64, 128, 40, 5});
  int64_t n = is_regular ? choose_.among({16, 16, 32, 48}) : choose_.among({16, 32, 24, 64, 7});
  int64_t k = is_regular ? choose_.among({16, 32}) : choose_.among({32, 16, 20});
  GridOptions options{.stages = choose_.among({0, 1, 2, 3})};
  options.threads = choose_.among({0, 0, 0, 128, 256, is_regular ? 0 : 64});
  options.paired = choose_.rarely(4);
  options.generic_dots = choose_.rarely(is_regular ? 6 : 3);
  options.ping_pong = choose_.among<std::optional<bool>>({std::nullopt, true, false});
  auto [batch, i] = grid({out.size(0), ceil_div(out.size(2), m)}, options);
  scalars_.push_back(batch);
  Tensor a = x_[choose_.rarely(2) ? batch : zeros({}, i64)], b = y_[0];

  bool chains = choose_.rarely(2);
  DotOptions dots{.tf32 = choose_.rarely(2)};
  Tile zero = zeros({}, i64), begin = choose_.rarely(4) ? any_scalar() : zero;
  Tile end = choose_.rarely(3) ? i + batch : ceil_div(b.size(0), chains ? n : k);
  Tile acc = zeros({m, n}, x_.dtype() == i8    ? i32
                           : x_.dtype() == f64 ? f64
                                               : f32),
       row = i * m + arange(m).unsqueeze(1);
  Tile held = chains ? operand(a, {m, k}, i, zero) : zero;
  for (Tile step : range(begin, end)) {
    Tile left = chains ? held : operand(a, {m, k}, i, step);
    Tile sums = dot(left, operand(b, {k, n}, chains ? zero : step, chains ? step : zero), dots);
    if (chains) {
      Tile hidden = between_products(sums, row, step * n + arange(n));
      sums = dot(hidden, operand(b, {n, n}, step, zero), dots);
    }
    acc = (choose_.rarely(4) ? acc * ((row + step) % 5 / 4 + 1).to(acc.dtype()) : acc) + sums;
  }
  Tile result = choose_.rarely(3) ? between_products(acc, row, arange(n)) : acc.to(i32) % 61;
  store(out[batch][0].tile({m, n}, {i, 0}), result);
}

}  // namespace tegula::fuzz
