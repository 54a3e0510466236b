"""Each index takes `rows` rows of a matrix."""

import tegula.language as tg


@tg.kernel
def sort_rows(x, out, rows: int):
    length = x.constant_size(1)
    i = tg.grid(tg.ceil_div(x.size(0), rows))
    tg.store(out.tile((rows, length), (i, 0)), tg.sort(tg.load(x.tile((rows, length), (i, 0)))))


@tg.kernel
def top_k_of_rows(x, values, indices, rows: int):
    length, k = x.constant_size(1), values.constant_size(1)
    i = tg.grid(tg.ceil_div(x.size(0), rows))
    best = tg.top_k(tg.load(x.tile((rows, length), (i, 0))), k)
    tg.store(values.tile((rows, k), (i, 0)), best.values)
    tg.store(indices.tile((rows, k), (i, 0)), best.indices)
