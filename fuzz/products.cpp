// Loops of dots, on every path and schedule: with operands that are shared, gathered, converted or reshaped, with masks
// and reductions between the dots, under branches, and with every kind of store.
#include "generator.h"

namespace tegula::fuzz {

Tile Generator::fetched(const Tensor& matrix, const Shape& shape, const Tile& i, const Tile& j) {
  Tensor from = choose_.rarely(is_regular_ ? 10 : 4) ? narrowed(matrix) : matrix;
  Tile rows = i * shape[0] + arange(shape[0]), columns = j * shape[1] + arange(shape[1]);
  switch (choose_.below(12)) {
    case 9: {
      Tile picks = load(y_[0].permute({1, 0})[0].at(rows % 13)).fill(1).to(i32) * 3 + rows % 5;
      return load(from.at(picks.unsqueeze(1), columns)).fill(0);
    }
    case 10: return load(from.unsqueeze(0).tile({1, shape[0], shape[1]}, {0, i, j})).fill(0).reshape(shape);
    case 11: return where(rows.unsqueeze(1) + 9 >= columns, load(from.tile(shape, {i, j})).fill(0), 0);
    case 6:
    case 7:
    case 8: return transpose(load(from.permute({1, 0}).tile({shape[1], shape[0]}, {j, i})));
    default: return load(from.tile(shape, {i, j}));
  }
}

Tile Generator::operand(const Tensor& matrix, const Shape& shape, const Tile& i, const Tile& j) {
  Tile value = fetched(matrix, shape, i, j);
  int kind = choose_.below(12);
  return (kind == 11 ? minimum(value, 3) : kind == 10 ? value.fill(0) : value).to(x_.dtype());
}

/// Something to add to a product of `left`, which uses `left` again or loads a vector.
Tile Generator::beside_product(const Tile& left, const Tile& step, int64_t columns, const DotOptions& options) {
  Tensor b = y_[0];
  int64_t rows = left.size(0), depth = left.size(1);
  Tile zero = zeros({}, i64);
  switch (choose_.below(5)) {
    case 0: return dot(left, operand(b, {depth, columns}, step, zero + 1), options);
    case 1: return small(sum(left.fill(0).to(i32), 1)).to(i32);
    case 2: return load(b[step].tile({columns}, {0})).fill(1).to(i32);
    case 3: return load(b.at(step, arange(columns) / 8)).fill(2).to(i32) + load(b.at(step, 0)).fill(1).to(i32);
    default: {
      // The first operand is another dot's result, transposed.
      Tile inner = dot(operand(b, {16, depth}, zero, step), transpose(left), options).fill(0);
      return dot(transpose((inner.to(i32) & 3).to(x_.dtype())), operand(b, {16, columns}, step, zero).fill(0), options)
          .broadcast_to({rows, columns});
    }
  }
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
  bool adds_as_it_goes = size_of(out.dtype()) >= 4 && choose_.rarely(3);
  int64_t m = is_regular && adds_as_it_goes ? 128
              : is_regular                  ? choose_.among({64, 128, 128, 40, 192, 16})
                                            : choose_.among({16, 64, 128, 40, 5});
  int64_t n = is_regular ? choose_.among({16, 16, 32, 48, 64}) : choose_.among({16, 32, 24, 64, 7});
  int64_t k = is_regular ? choose_.among({16, 32}) : choose_.among({32, 16, 20});
  GridOptions options{.stages = choose_.among({0, 1, 2, 3})};
  options.threads = choose_.among({0, 0, 0, 128, 256, is_regular ? 0 : 64});
  options.paired = choose_.rarely(4);
  options.generic_dots = choose_.rarely(is_regular ? 6 : 3);
  options.ping_pong = choose_.among<std::optional<bool>>({std::nullopt, true, false});
  options.wgmma = !choose_.rarely(6);
  options.blocks = choose_.rarely(12) ? 2 : 0;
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
  Tile counter = begin;
  bool counts = choose_.rarely(4);
  for (Tile index : range(begin, end)) {
    Tile step = counts ? counter : index;
    bool branches = choose_.rarely(5), fills = branches || choose_.rarely(4);
    auto add_product = [&, i = i, batch = batch] {
      Tile left = chains ? held : operand(a, {m, k}, i, step);
      Tile sums = dot(left, operand(b, {k, n}, chains ? zero : step, chains ? step : zero), dots);
      if (chains) {
        Tile hidden = between_products(sums, row, step * n + arange(n));
        sums = dot(hidden, operand(b, {n, n}, step, zero), dots);
      }
      if (choose_.rarely(3)) sums = sums + beside_product(left, step, n, dots).to(acc.dtype());
      if (adds_as_it_goes)
        atomic_add(out[batch][0].tile({m, n}, {i, step % 2}), (fills ? sums : sums.fill(0)).to(i32) % 7);
      acc =
          (choose_.rarely(4) ? acc * ((row + step) % 5 / 4 + 1).to(acc.dtype()) : acc) + (fills ? sums.fill(0) : sums);
    };
    if (branches) {
      when(load(b.at(step, 1)).fill(1) != 0, add_product);
    } else {
      add_product();
    }
    counter += 1;
  }
  Tile result = choose_.rarely(3) ? between_products(acc, row, arange(n)) : acc.to(i32) % 61;
  if (!adds_as_it_goes) write_product(out[batch][0], i, result);
}

void Generator::write_product(const Tensor& matrix, const Tile& i, const Tile& result) {
  int64_t rows = result.size(0), columns = result.size(1);
  int kind = choose_.below(6);
  bool adds = size_of(matrix.dtype()) >= 4 || matrix.dtype() == f16 || matrix.dtype() == bf16;
  if (kind == 3 && adds) {
    atomic_add(matrix.tile({rows, columns}, {i, 0}), result);
  } else if (kind == 4) {
    store(matrix.permute({1, 0}).tile({columns, rows}, {0, i}), transpose(result));
  } else if (kind == 5) {
    store(matrix.at((i * rows + (rows - 1) - arange(rows)).unsqueeze(1), arange(columns)), result);
  } else {
    store(matrix.tile({rows, columns}, {i, 0}), result);
  }
}

}  // namespace tegula::fuzz
