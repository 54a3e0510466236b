"""Causal attention over packed sequences (T,H,D). Sequence b is the rows from starts[b] up to starts[b + 1]."""

import math

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def packed_attention(q, k, v, starts, out, scale: Tile, longest: Tile, m: int, n: int):
    depth = q.constant_size(2)
    assert (k.size(2) == depth) & (v.size(2) == depth) & (v.size(0) == k.size(0))
    b, h, i = tg.grid(starts.size(0) - 1, q.size(1), tg.ceil_div(longest, m))
    start = starts[b]
    length = starts[b + 1] - start
    q, k, v, out = (x[:, h].narrow(0, start, length) for x in (q, k, v, out))
    queries, softmax = tg.load(q.tile((m, depth), (i, 0))), tg.OnlineSoftmax(m, depth)
    for j in range(tg.where(i * m < length, tg.ceil_div(min((i + 1) * m, length), n), 0)):
        scores = queries @ tg.load(k.tile((n, depth), (j, 0))).T * scale
        scores = tg.where(i * m + tg.arange(m)[:, None] >= j * n + tg.arange(n), scores, -math.inf)
        softmax.add(scores, tg.load(v.tile((n, depth), (j, 0))))
    tg.store(out.tile((m, depth), (i, 0)), softmax.result())
