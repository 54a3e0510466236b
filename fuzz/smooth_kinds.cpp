// Whole kernels of the kinds whose gradients take several stages, or a tape: sums of products, online softmaxes,
// stencils, and long loops at the top of a block.
#include <cmath>

#include "generator.h"

namespace tegula::fuzz {

/// One of the inputs' matrices, with its long axis first. The blocks along `batch` may share it.
Tensor Generator::any_matrix(const Tile& batch) {
  const Tensor& tensor = choose_.rarely(2) ? x_ : y_;
  int kind = choose_.below(4);
  return tensor[kind == 0   ? zeros({}, i64)
                : kind == 1 ? batch / 2 % tensor.size(0)
                            : batch % tensor.size(0)]
      .permute({1, 0});
}

/// The iterations of a block's loop over `count` tiles of `step` rows.
Range Generator::any_band(const Tile& first_row, int64_t rows, int64_t step, const Tile& count) {
  Tile reach = scalars_.front() * 5 + 3, end = count;
  if (choose_.rarely(2)) end = choose_.rarely(2) ? ceil_div(first_row + rows, step) : (first_row + reach) / step;
  if (choose_.rarely(4)) end = minimum(end, choose_.rarely(2) ? count : load(y_.at(0, 0, 1)).fill(0).to(i64));
  if (choose_.rarely(6)) end = (load(y_.at(0, 0, 2)).fill(0) / 2).to(i64);
  if (choose_.rarely(8)) end = where(first_row < reach * 3, end, 0);
  if (!choose_.rarely(3)) return range(0, end, choose_.rarely(6) ? 2 : 1);
  Tile start = maximum(first_row - reach, 0);
  return range(choose_.rarely(2) ? floor_div(start, step) : start / step, end);
}

void Generator::write_summed_products(const Tensor& out) {
  int64_t rows = choose_.among({32, 8, 48}), columns = choose_.among({4, 32}), depth = choose_.among({8, 3, 16});
  auto [b, i, j] = grid({out.size(1), ceil_div(out.size(3), rows), ceil_div(out.size(2), columns)});
  auto A = x_[choose_.rarely(4) ? zeros({}, i64) : b].permute({1, 0}).tiles({rows, depth});
  Tensor right = choose_.rarely(4) ? any_matrix(b) : y_[choose_.rarely(2) ? zeros({}, i64) : b % y_.size(0)];
  auto B = right.tiles({depth, columns});
  Tile start = load(any_matrix(b).tile({1, columns}, {0, j})).fill(1), scale = load(y_.at(0, 0, 0)).fill(1);
  Tile sums = choose_.rarely(5) ? start.broadcast_to({rows, columns}) : zeros({rows, columns}, f64);
  Tile squares = zeros({rows, 1}, f64);
  bool has_squares = choose_.rarely(4), is_filled = choose_.rarely(4), is_bent = choose_.rarely(4);
  for (Tile k : choose_.rarely(3) ? any_band(i * rows, rows, depth, A.count(1)) : range(A.count(1))) {
    Tile a = load(A(i, k)), other = load(B(k, j));
    if (is_filled) a = a.fill(1), other = other.fill(2);
    if (is_bent) a = sin(a * scale);
    sums = choose_.rarely(5) ? sums - dot(a, other) : sums + dot(a, other);
    if (has_squares) squares += sum(a * a, 1);
  }
  Tile result = choose_.rarely(2) ? sums : sin(sums / 50 + squares / 50) * (choose_.rarely(4) ? start : start * 0 + 1);
  store(out[0][b].permute({1, 0}).tile({rows, columns}, {i, j}), result);
}

void Generator::write_attention(const Tensor& out) {
  int64_t rows = choose_.among({32, 8, 5}), keys = choose_.among({8, 16, 3}), depth = choose_.among({16, 8});
  Tile count = ceil_div(out.size(3), rows);
  auto [b, index] = grid({out.size(1), count});
  Tile i = choose_.rarely(4) ? count - 1 - index : index;
  Tensor own = y_[choose_.rarely(4) ? b / 2 % y_.size(0) : b % y_.size(0)].permute({1, 0});
  auto K = own.tiles({keys, depth}), V = (choose_.rarely(4) ? any_matrix(b) : own).tiles({keys, depth});
  Tile queries = load(x_[b].permute({1, 0}).tile({rows, depth}, {i, 0}));
  bool has_values = !choose_.rarely(5);
  Tile scale = choose_.rarely(4) ? 0.02 + load(y_.at(0, 0, 0)).fill(1) / 100 : full({}, 0.03, f64);
  OnlineSoftmax softmax(rows, has_values ? depth : 0, scale, f64);
  auto add = [&](const Tile& j) {
    Tile scores = dot(queries, transpose(load(K(j, 0))));
    if (choose_.rarely(4)) scores = 60 * tanh(scores / 60);
    if (choose_.rarely(2))
      scores = where(i * rows + arange(rows).unsqueeze(1) >= j * keys + arange(keys), scores, -INFINITY);
    if (!has_values) return softmax.add(scores);
    softmax.add(scores, load(V(j, 0)));
  };
  if (choose_.rarely(6)) add(zeros({}, i64));
  Tile seen = zeros({rows, 1}, f64);
  auto loop = [&] {
    for (Tile j : any_band(i * rows, rows, keys, K.count(0))) {
      int kind = choose_.below(12);
      if (kind == 0) when(j % 2 == 0, [&] { add(j); });
      if (kind == 1) {
        for (Tile again : range(2)) add(j + again);
      }
      if (kind > 1) add(j);
      if (kind == 2) seen += maximum(softmax.log_sum_exp(), -9).unsqueeze(1).fill(0);
    }
  };
  if (choose_.rarely(5)) when(i * rows >= scalars_.front() * 9, [] {}).otherwise(loop);
  if (choose_.rarely(5)) when(i * rows < scalars_.front() * 9 + 12, loop);
  if (!choose_.rarely(5)) loop();
  Tile result = has_values ? softmax.result() + seen : seen;
  if (!has_values || choose_.rarely(3)) result = result + maximum(softmax.log_sum_exp(), -9).unsqueeze(1);
  store(out[0][b].permute({1, 0}).tile({rows, depth}, {i, 0}), result);
}

void Generator::write_stencil(const Tensor& out) {
  Shape shape{1, choose_.among({4, 1, 16}), choose_.among({8, 5})};
  Tensor result = out[0];
  // The grid may leave the last tiles out.
  std::array<Tile, 3> at = grid(
      {result.size(0), ceil_div(result.size(1), shape[1]), (result.size(2) + choose_.among({0, 7, 4})) / shape[2]});
  Tile b = at[0], i = at[1], j = at[2];
  auto tap = [&] {
    const Tensor& input = choose_.rarely(4) ? y_ : x_;
    int64_t up = choose_.below(3), left = choose_.below(4), reach = choose_.rarely(3) ? 2 : 0;
    Tile loaded =
        load(input.window({1, shape[1], shape[2] + reach}, {b, i * shape[1] + up - 1, j * shape[2] + left - 2}));
    int64_t start = choose_.below(reach + 1);
    return (choose_.rarely(5) ? loaded : loaded.fill(choose_.below(2))).slice(2, start, start + shape[2]);
  };
  bool is_linear = choose_.rarely(2);
  Tile value = tap();
  for (int more = 1 + choose_.below(4); more > 0; --more) {
    Tile weight = choose_.rarely(2) ? full({}, more, f64) : load(y_.at(0, 0, more)).fill(2), term = tap();
    value = is_linear ? value - weight * term : small(value * weight + sqrt(term + 1));
  }
  store(result.window(shape, {b, i * shape[1], j * shape[2] + (choose_.rarely(6) ? 1 : 0)}), value);
}

/// Two or three passes over a block's rows, each of which uses what the last one found.
void Generator::write_passes(const Tensor& out) {
  int64_t rows = choose_.among({1, 4});
  auto [b, i] = grid({out.size(1), ceil_div(out.size(2), rows)});
  Tile found = full({rows, 1}, 1, f64);
  for (int pass = choose_.among({2, 3}); pass-- > 0;) {
    int64_t width = choose_.among({8, 8, 5});
    auto X = x_[choose_.rarely(8) ? b / 2 : b].tiles({rows, width});
    Tile sums = zeros({rows, width}, f64);
    for (Tile k : range(choose_.rarely(4) ? X.count(1) - 1 : X.count(1))) {
      Tile term =
          sin(load(X(i, k)) * found) * (choose_.rarely(3) ? load(y_[0].tile({1, width}, {0, k})).fill(1) : found);
      if (pass == 0) store(out[0][b].tile({rows, width}, {i, k}), term);
      sums += term.fill(0);
    }
    found = cos(sum(sums, 1));
  }
}

/// Rows whose bounds are loaded. They may lie in order, overlap, or be empty.
void Generator::write_ragged_rows(const Tensor& out) {
  auto [b, i] = grid({out.size(1), out.size(2)});
  Tile jitter = (load(y_.at(0, 0, i % y_.size(2))).fill(0) / 3).to(i64), length = jitter + choose_.among({1, 4, 0});
  Tile start =
      choose_.rarely(3) ? jitter * 3 : i * choose_.among({4, 6, 2}) + (choose_.rarely(2) ? jitter : jitter * 0);
  Tensor row = x_[choose_.rarely(5) ? zeros({}, i64) : b].narrow(1, start, length);
  Tile total = zeros({}, f64);
  for (Tile k : range(ceil_div(length, 2))) total += sum(sin(load(row.tile({8, 2}, {0, k})))).fill(0);
  store(out.at(0, b, i, 0), total * total);
}

/// With a slot of the tape for each iteration, for some, or for the first ones.
void Generator::write_long_loop(const Tensor& out) {
  int64_t width = choose_.among({4, 16});
  Tile b = grid({out.size(1)})[0];
  auto row = [&](const Tensor& tensor, const Tile& k) { return load(tensor.tile({1, width, 1}, {b, 0, k})); };
  Tile state = choose_.rarely(2) ? zeros({1, width, 1}, f64) : row(y_, b).fill(1), total = zeros({}, f64);
  Tile length = choose_.rarely(3) ? (load(y_.at(0, 0, b)).fill(1) * 9).to(i64) : out.size(3) * choose_.among({1, 2});
  bool is_heavy = choose_.rarely(3), stores = choose_.rarely(2) && !is_heavy;
  auto step = [&](const Tile& k) {
    total += sin(sum(state).fill(0));
    Tile term = is_heavy ? load(x_.at(b, 0, k % 3)).fill(0) : row(x_, k % x_.size(2));
    state = 0.5 * sin(state + term) + 0.1 * cos(total);
    if (stores) store(out[0].tile({1, width, 1}, {b, 0, k}), state);
  };
  Tile k = zeros({}, i64);
  if (choose_.rarely(2)) {
    for (Tile each : range(choose_.below(2), length, choose_.among({1, 1, 2}))) step(each);
  } else {
    loop_while([&] { return k < length; }, [&] { step(k), k += 1; });
  }
  if (!stores) store(out[0].tile({1, width, 1}, {b, 0, 0}), state * total);
}

}  // namespace tegula::fuzz
