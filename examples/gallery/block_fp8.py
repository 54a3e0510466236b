"""c = a @ b.T in e4m3, with a scale for each 128 of K: `a_scales` is (M,K/128), and `b_scales` is (N/128,K/128)."""

import tegula.language as tg


@tg.kernel
def block_fp8(a, b, a_scales, b_scales, c, m: int, n: int, ping_pong: bool):
    assert (a.size(1) == b.size(1)) & (c.size(0) == a.size(0)) & (c.size(1) == b.size(0))
    A, B, C = a.tiles(m, 128), b.tiles(n, 128), c.tiles(m, n)
    i, j = tg.grid(C, ping_pong=ping_pong)
    acc = tg.zeros((m, n))
    for k in range(A.count(1)):
        of_rows = tg.load(a_scales.tile((m, 1), (i, k))).fill(0)
        of_columns = b_scales[(j * n + tg.arange(n)) // 128, k].fill(0)
        acc += tg.load(A[i, k]) @ tg.load(B[j, k]).T * (of_rows * of_columns)
    tg.store(C[i, j], acc)
