"""The backward pass of attention in one pass. The tensors are (B,H,S,D), but `lse` and `delta` are (B,H,S)."""

import math

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def row_deltas(out, dout, delta):
    depth = out.constant_size(3)
    b, h, i = tg.grid(out.size(0), out.size(1), tg.ceil_div(out.size(2), 32))
    o, g = tg.load(out[b, h].tile((32, depth), (i, 0))), tg.load(dout[b, h].tile((32, depth), (i, 0)))
    tg.store(delta[b, h].tile(32, i), tg.sum(o.to(tg.f32) * g.to(tg.f32), axis=1))


@tg.kernel
def gradients(q, k, v, dout, lse, delta, dq, dk, dv, scale: Tile, causal: bool, m: int, n: int):
    """A block owns n keys, and takes m queries at a time. `dq` is f32, and starts at zero."""
    depth, log2e = q.constant_size(3), math.log2(math.e)
    assert (k.size(3) == depth) & (v.size(3) == depth) & (dout.size(3) == depth)
    assert (k.size(2) == q.size(2)) & (v.size(2) == q.size(2)) & (dout.size(2) == q.size(2))
    assert (lse.size(2) == q.size(2)) & (delta.size(2) == q.size(2))
    b, h, j = tg.grid(k.size(0), k.size(1), tg.ceil_div(k.size(2), n))
    Q, G = q[b, h].tiles(m, depth), dout[b, h].tiles(m, depth)
    keys, values = tg.load(k[b, h].tile((n, depth), (j, 0))), tg.load(v[b, h].tile((n, depth), (j, 0)))
    dkeys, dvalues = tg.zeros((n, depth)), tg.zeros((n, depth))
    for i in range(j * n // m if causal else 0, Q.count(0)):
        queries, above = tg.load(Q[i, 0]), tg.load(G[i, 0])
        p = tg.exp2(keys @ queries.T * (scale * log2e) - tg.load(lse[b, h].tile(m, i)) * log2e)
        p = tg.where(i * m + tg.arange(m) >= j * n + tg.arange(n)[:, None], p, 0) if causal else p
        ds = (p * (values @ above.T - tg.load(delta[b, h].tile(m, i)))).to(q.dtype)
        dvalues, dkeys = dvalues + p.to(q.dtype) @ above, dkeys + ds @ queries
        tg.atomic_add(dq[b, h].tile((m, depth), (i, 0)), ds.T @ keys * scale)
    tg.store(dk[b, h].tile((n, depth), (j, 0)), dkeys * scale)
    tg.store(dv[b, h].tile((n, depth), (j, 0)), dvalues)
