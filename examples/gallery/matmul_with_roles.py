"""c = a @ b, with the warps' roles written by hand."""

import tegula.language as tg


@tg.kernel
def matmul_with_roles(a, b, c, m: int, n: int, stages: int):
    A, B, C = a.tiles(m, 64), b.tiles(64, n), c.tiles(m, n)
    i, j = tg.grid(C)
    ring = tg.Ring(stages)

    def producer() -> None:
        for k in range(A.count(1)):
            ring.put(A[i, k], B[k, j])

    def consumers() -> None:
        acc = tg.zeros((m, n))
        for _ in range(A.count(1)):
            left, right = ring.take()
            acc += left @ right
            ring.release()
        tg.store(C[i, j], acc)

    tg.roles(producer, consumers)


@tg.kernel
def inferred_matmul(a, b, c, m: int, n: int):
    A, B, C = a.tiles(m, 64), b.tiles(64, n), c.tiles(m, n)
    (i, j), acc = tg.grid(C), tg.zeros((m, n))
    for k in range(A.count(1)):
        acc += tg.load(A[i, k]) @ tg.load(B[k, j])
    tg.store(C[i, j], acc)
