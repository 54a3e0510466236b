"""y = silu(x @ w1.T) * (x @ w2.T)"""

import tegula.language as tg


@tg.kernel
def dual_gemm(x, w1, w2, y, m: int, n: int, k: int):
    assert (x.size(1) == w1.size(1)) & (x.size(1) == w2.size(1)) & (w1.size(0) == w2.size(0))
    X, W1, W2, Y = x.tiles(m, k), w1.tiles(n, k), w2.tiles(n, k), y.tiles(m, n)
    i, j = tg.grid(Y)
    gate, up = tg.zeros((m, n)), tg.zeros((m, n))
    for step in range(X.count(1)):
        a = tg.load(X[i, step])
        gate += a @ tg.load(W1[j, step]).T
        up += a @ tg.load(W2[j, step]).T
    tg.store(Y[i, j], gate / (1 + tg.exp(-gate)) * up)
