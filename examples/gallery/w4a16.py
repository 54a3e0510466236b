"""y = x @ w.T with weights of 4 bits. w4a16.cpp describes the arguments."""

import tegula.language as tg


@tg.kernel
def w4a16(x, packed, scales, y, m: int, n: int, k: int):
    assert (x.size(1) == 2 * packed.size(1)) & (x.size(1) % k == 0)
    X, W, S, Y = x.tiles(m, k), packed.tiles(n, k // 2), scales.tiles(n, k // 128), y.tiles(m, n)
    i, j = tg.grid(Y)
    acc = tg.zeros((m, n))
    for step in range(X.count(1)):
        nibbles = tg.load(W[j, step]).fill(0x88)[..., None] >> (4 * tg.arange(2)).to(tg.u8) & 15
        # 0x4300 | v is the bf16 number 128 + v.
        w = (nibbles.to(tg.u16) | 0x4300).bitcast(tg.bf16) - 136
        w = w.reshape(n, -1, 128) * tg.load(S[j, step]).fill(0)[..., None]
        acc += tg.load(X[i, step]) @ w.reshape(n, k).T
    tg.store(Y[i, j], acc)
