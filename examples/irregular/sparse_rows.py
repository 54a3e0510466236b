"""y = A x, for a matrix in compressed sparse rows. Row r has the entries from starts[r] up to starts[r + 1]."""

import tegula.language as tg


@tg.kernel
def sparse_rows(starts, columns, values, x, y, n: int):
    r = tg.grid(y.size(0))
    first, end, total = starts[r], starts[r + 1], tg.zeros(())
    C, V = columns.narrow(0, first, end - first).tiles(n), values.narrow(0, first, end - first).tiles(n)
    for k in range(V.count(0)):
        total += (tg.load(V[k]) * x[tg.load(C[k])]).fill(0).sum()
    y[r] = total
