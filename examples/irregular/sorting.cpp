// Each index takes `rows` rows of a matrix.
#include "tegula/tegula.h"

using namespace tegula;

void sort_rows(Tensor x, Tensor sorted, int rows) {
  int64_t length = x.constant_size(1);
  auto [i] = grid({ceil_div(x.size(0), rows)});
  store(sorted.tile({rows, length}, {i, 0}), sort(load(x.tile({rows, length}, {i, 0})), 1));
}
TEGULA_EXPORT(sort_rows);

void top_k_of_rows(Tensor x, Tensor values, Tensor indices, int rows) {
  int64_t length = x.constant_size(1), k = values.constant_size(1);
  auto [i] = grid({ceil_div(x.size(0), rows)});
  TopK best = top_k(load(x.tile({rows, length}, {i, 0})), 1, k);
  store(values.tile({rows, k}, {i, 0}), best.values);
  store(indices.tile({rows, k}, {i, 0}), best.indices);
}
TEGULA_EXPORT(top_k_of_rows);
