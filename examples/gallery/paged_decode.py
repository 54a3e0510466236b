"""Attention of one query for each sequence, over a cache in pages. paged_decode.cpp describes the arguments."""

import math

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def attend(q, k, v, table, lengths, parts, lse, scale: Tile):
    depth, page, group = q.constant_size(2), k.constant_size(2), q.constant_size(1) // k.constant_size(1)
    assert (k.size(3) == depth) & (v.size(3) == depth) & (v.size(2) == page)
    b, h, part = tg.grid(q.size(0), k.size(1), parts.size(1))
    queries, length = tg.load(q[b].tile((group, depth), (h, 0))), lengths[b]
    steps = tg.ceil_div(length, page)
    share, softmax = tg.ceil_div(steps, parts.size(1)), tg.OnlineSoftmax(group, depth)
    for j in range(part * share, min((part + 1) * share, steps)):
        number = table[b, j]
        keys, values = (tg.load(x[number, h].tile((page, depth), (0, 0))).fill(0).to(q.dtype) for x in (k, v))
        scores = queries @ keys.T * scale
        softmax.add(tg.where(j * page + tg.arange(page) < length, scores, -math.inf), values)
    tg.store(parts[b, part].tile((group, depth), (h, 0)), softmax.result())
    tg.store(lse[b, part].tile(group, h), softmax.log_sum_exp())


@tg.kernel
def join_parts(parts, lse, out):
    b, h = tg.grid(out.size(0), out.size(1))
    exponents = tg.load(tg.whole(lse[b, :, h]))
    weights, each = tg.exp(exponents - exponents.max()), tg.load(tg.whole(parts[b, :, h]))
    tg.store(tg.whole(out[b, h]), (tg.sum(each * weights[:, None], axis=0, keepdims=True) / weights.sum()).squeeze(0))
