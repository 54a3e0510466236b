"""Attention, and three variants that each change a few of its lines. The tensors are (B,H,S,D)."""

import math

import tegula.language as tg
from tegula.language import Tile

QUERY_ROWS, KEY_ROWS = 192, 128


@tg.kernel
def plain_attention(q, k, v, out, scale: Tile):
    assert (v.size(2) == k.size(2)) & (k.size(3) == q.size(3)) & (v.size(3) == q.size(3))
    depth = q.constant_size(3)
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), QUERY_ROWS))
    K, V = k[b, h].tiles(KEY_ROWS, depth), v[b, h].tiles(KEY_ROWS, depth)
    queries, softmax = tg.load(q[b, h].tile((QUERY_ROWS, depth), (i, 0))), tg.OnlineSoftmax(QUERY_ROWS, depth, scale)
    for j in range(K.count(0)):
        softmax.add(queries @ tg.load(K[j, 0]).T, tg.load(V[j, 0]))
    tg.store(out[b, h].tile((QUERY_ROWS, depth), (i, 0)), softmax.result())


@tg.kernel
def sliding_window(q, k, v, out, scale: Tile, window: Tile):
    """Each query sees the `window` keys that end at its own position."""
    assert (v.size(2) == k.size(2)) & (k.size(3) == q.size(3)) & (v.size(3) == q.size(3))
    depth = q.constant_size(3)
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), QUERY_ROWS))
    K, V = k[b, h].tiles(KEY_ROWS, depth), v[b, h].tiles(KEY_ROWS, depth)
    queries = tg.load(q[b, h].tile((QUERY_ROWS, depth), (i, 0)))
    softmax = tg.OnlineSoftmax(QUERY_ROWS, depth, scale)
    for j in range(max(i * QUERY_ROWS - window + 1, 0) // KEY_ROWS, tg.ceil_div((i + 1) * QUERY_ROWS, KEY_ROWS)):
        age = i * QUERY_ROWS + tg.arange(QUERY_ROWS)[:, None] - (j * KEY_ROWS + tg.arange(KEY_ROWS))
        scores = queries @ tg.load(K[j, 0]).T
        softmax.add(tg.where(0 <= age < window, scores, -math.inf), tg.load(V[j, 0]))
    tg.store(out[b, h].tile((QUERY_ROWS, depth), (i, 0)), softmax.result())


@tg.kernel
def soft_capping(q, k, v, out, scale: Tile, cap: Tile):
    """Each scaled score s becomes cap * tanh(s / cap)."""
    assert (v.size(2) == k.size(2)) & (k.size(3) == q.size(3)) & (v.size(3) == q.size(3))
    depth, slope = q.constant_size(3), scale / cap
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), QUERY_ROWS))
    K, V = k[b, h].tiles(KEY_ROWS, depth), v[b, h].tiles(KEY_ROWS, depth)
    queries, softmax = tg.load(q[b, h].tile((QUERY_ROWS, depth), (i, 0))), tg.OnlineSoftmax(QUERY_ROWS, depth, cap)
    for j in range(K.count(0)):
        softmax.add(tg.tanh(queries @ tg.load(K[j, 0]).T * slope), tg.load(V[j, 0]))
    tg.store(out[b, h].tile((QUERY_ROWS, depth), (i, 0)), softmax.result())


@tg.kernel
def paged_attention(q, k, v, out, scale: Tile, table, lengths):
    """For decoding. `k` and `v` are pages (P,H,page,D). Sequence b has `lengths[b]` keys, in the pages `table[b]`."""
    assert (v.size(2) == k.size(2)) & (k.size(3) == q.size(3)) & (v.size(3) == q.size(3))
    depth, page, rows = q.constant_size(3), k.constant_size(2), 16
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), rows))
    queries, length = tg.load(q[b, h].tile((rows, depth), (i, 0))), lengths[b]
    softmax = tg.OnlineSoftmax(rows, depth, scale)
    for j in range(tg.ceil_div(length, page)):
        number, used = table[b, j], length - j * page
        keys, values = (tg.load(x[number, h].narrow(0, 0, used).tile((page, depth), (0, 0))) for x in (k, v))
        softmax.add((queries @ keys.T).fill(-math.inf), values.fill(0))
    tg.store(out[b, h].tile((rows, depth), (i, 0)), softmax.result())
