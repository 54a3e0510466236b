"""The k largest elements of each row, by k rounds of argmax, as a mixture of experts routes its tokens."""

import math

import tegula.language as tg


@tg.kernel
def top_k(x, values, indices, rows: int):
    width, k = x.constant_size(1), values.constant_size(1)
    i = tg.grid(tg.ceil_div(x.size(0), rows))
    left = tg.load(x.tile((rows, width), (i, 0))).fill(-math.inf)
    best, places = tg.zeros((rows, k), x.dtype), tg.zeros((rows, k), tg.i32)
    for turn in range(k):
        place = tg.argmax(left, axis=1, keepdims=True).to(tg.i32)
        best = tg.where(tg.arange(k) == turn, left.max(axis=1, keepdims=True), best)
        places = tg.where(tg.arange(k) == turn, place, places)
        left = tg.where(tg.arange(width) == place, -math.inf, left)
    tg.store(values.tile((rows, k), (i, 0)), best)
    tg.store(indices.tile((rows, k), (i, 0)), places)
