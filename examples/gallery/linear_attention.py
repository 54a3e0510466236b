"""Causal linear attention, a chunk of time at once. The tensors are (B,T,D)."""

import tegula.language as tg


@tg.kernel
def linear_attention(q, k, v, out, chunk: int):
    depth, width = q.constant_size(2), v.constant_size(2)
    assert (k.size(2) == depth) & (k.size(1) == q.size(1)) & (v.size(1) == q.size(1))
    b = tg.grid(q.size(0))
    Q, K, V = q[b].tiles(chunk, depth), k[b].tiles(chunk, depth), v[b].tiles(chunk, width)
    state = tg.zeros((depth, width))
    for t in range(Q.count(0)):
        queries, keys, values = (tg.load(X[t, 0]).fill(0) for X in (Q, K, V))
        scores = tg.where(tg.arange(chunk)[:, None] >= tg.arange(chunk), queries @ keys.T, 0)
        tg.store(out[b].tile((chunk, width), (t, 0)), queries @ state.to(q.dtype) + scores.to(q.dtype) @ values)
        state += keys.T @ values
