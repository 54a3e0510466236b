"""The products of a mixture of experts, whose weights are (E,N,K). experts.cpp describes the arguments."""

import tegula.language as tg


@tg.kernel
def forward(x, w, slots, experts, gates, y, top: int, m: int, n: int, k: int):
    assert (x.size(1) == w.size(2)) & (y.size(1) == w.size(1))
    i, j = tg.grid(experts.size(0), tg.ceil_div(y.size(1), n))
    slot, acc, W = tg.load(slots.tile(m, i))[:, None], tg.zeros((m, n)), w[experts[i]].tiles(n, k)
    for step in range(W.count(1)):
        acc += x[tg.trunc_div(slot, top), step * k + tg.arange(k)].fill(0) @ tg.load(W[j, step]).T
    y[slot, j * n + tg.arange(n)] = acc * gates[slot]


@tg.kernel
def weight_gradients(x, dy, starts, dw, m: int, n: int, k: int):
    """dw[e] = dy.T @ x over the rows from starts[e] up to starts[e + 1]."""
    assert x.size(0) == dy.size(0)
    e, i, j = tg.grid(dw.size(0), tg.ceil_div(dw.size(1), m), tg.ceil_div(dw.size(2), n))
    start, end, acc = starts[e], starts[e + 1], tg.zeros((m, n))
    G, X = dy.narrow(0, start, end - start).tiles(k, m), x.narrow(0, start, end - start).tiles(k, n)
    for step in range(X.count(0)):
        acc += tg.load(G[step, i]).T @ tg.load(X[step, j])
    tg.store(dw[e].tile((m, n), (i, j)), acc)
