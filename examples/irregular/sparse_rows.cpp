// y = A x, for a matrix in compressed sparse rows. Row r has the entries from starts(r) up to starts(r + 1).
#include "tegula/tegula.h"

using namespace tegula;

void sparse_rows(Tensor starts, Tensor columns, Tensor values, Tensor x, Tensor y, int n) {
  auto [r] = grid({y.size(0)});
  Tile first = starts(r), count = starts(r + 1) - first, total = zeros({}, f32);
  auto C = columns.narrow(0, first, count).tiles({n}), V = values.narrow(0, first, count).tiles({n});
  for (Tile k : range(V.count(0))) total += sum((load(V(k)) * load(x.at(load(C(k))))).fill(0));
  y(r) = total;
}
TEGULA_EXPORT(sparse_rows);
