// The k largest elements of each row, by k rounds of argmax, as a mixture of experts routes its tokens.
#include <cmath>

#include "tegula/tegula.h"

using namespace tegula;

void top_k(Tensor x, Tensor values, Tensor indices, int rows) {
  int64_t width = x.constant_size(1), k = values.constant_size(1);
  auto [i] = grid({ceil_div(x.size(0), rows)});
  Tile left = load(x.tile({rows, width}, {i, 0})).fill(-INFINITY);
  Tile best = zeros({rows, k}, x.dtype()), places = zeros({rows, k}, i32);
  for (int round = 0; round < k; ++round) {
    Tile place = argmax(left, 1).to(i32);
    best = where(arange(k) == round, amax(left, 1), best);
    places = where(arange(k) == round, place, places);
    left = where(arange(width) == place, -INFINITY, left);
  }
  store(values.tile({rows, k}, {i, 0}), best);
  store(indices.tile({rows, k}, {i, 0}), places);
}
TEGULA_EXPORT(top_k);
