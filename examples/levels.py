"""Vector add, matrix add, transpose and a copy at the three levels: tiles, offsets and threads."""

import tegula.language as tg


@tg.kernel
def add_tiles(a, b, c):
    A, B, C = a.tiles(1024), b.tiles(1024), c.tiles(1024)
    i = tg.grid(C)
    tg.store(C[i], tg.load(A[i]) + tg.load(B[i]))


@tg.kernel
def add_offsets(a, b, c):
    n = tg.grid(tg.ceil_div(c.size(0), 1024)) * 1024 + tg.arange(1024)
    inside = n < c.size(0)
    tg.store(c.data() + n, tg.load(a.data() + n, mask=inside) + tg.load(b.data() + n, mask=inside), mask=inside)


@tg.kernel
def add_threads(a, b, c):
    block = tg.grid(tg.ceil_div(c.size(0), 256), threads=256)
    with tg.threads() as t:
        n = block * 256 + t.index
        if n < c.size(0):
            c[n] = a[n] + b[n]


@tg.kernel
def matrix_add_tiles(a, b, c):
    A, B, C = a.tiles(8, 128), b.tiles(8, 128), c.tiles(8, 128)
    i, j = tg.grid(C)
    tg.store(C[i, j], tg.load(A[i, j]) + tg.load(B[i, j]))


@tg.kernel
def matrix_add_offsets(a, b, c):
    i, j = tg.grid(tg.ceil_div(c.size(0), 8), tg.ceil_div(c.size(1), 128))
    row, col = (i * 8 + tg.arange(8))[:, None], j * 128 + tg.arange(128)
    inside, (A, B, C) = (row < c.size(0)) & (col < c.size(1)), (x.data() + row * x.stride(0) + col for x in (a, b, c))
    tg.store(C, tg.load(A, mask=inside) + tg.load(B, mask=inside), mask=inside)


@tg.kernel
def matrix_add_threads(a, b, c):
    i, j = tg.grid(tg.ceil_div(c.size(0), 16), tg.ceil_div(c.size(1), 16), threads=256)
    with tg.threads() as t:
        y, x = t.coordinates(16, 16)
        row, col = i * 16 + y, j * 16 + x
        if (row < c.size(0)) & (col < c.size(1)):
            c[row, col] = a[row, col] + b[row, col]


@tg.kernel
def transpose_offsets(x, y):
    i, j = tg.grid(tg.ceil_div(x.size(0), 64), tg.ceil_div(x.size(1), 64))
    row, col = (i * 64 + tg.arange(64))[:, None], j * 64 + tg.arange(64)
    inside = (row < x.size(0)) & (col < x.size(1))
    values = tg.load(x.data() + row * x.stride(0) + col, mask=inside)
    tg.store(y.data() + col * y.stride(0) + row, values, mask=inside)


@tg.kernel
def transpose_threads(x, y):
    i, j = tg.grid(x.tiles(32, 32), threads=256)
    buffer = tg.shared((32, 33), x.dtype)  # the spare column keeps a column's elements in different banks
    with tg.threads() as t:
        down, across = t.coordinates(8, 32)
        for k in range(0, 32, 8):
            buffer[down + k, across] = tg.load(x.at(i * 32 + down + k, j * 32 + across)).fill(0)
        tg.barrier()
        for k in range(0, 32, 8):
            tg.store(y.at(j * 32 + down + k, i * 32 + across), buffer[across, down + k])


@tg.kernel
def copy_threads(x, y):
    X, Y = x.tiles(32, 32), y.tiles(32, 32)
    i, j = tg.grid(X, threads=256)
    with tg.threads() as t:
        shares = tg.TiledCopy("(32,8):(8,1)", "(1,4)")
        tg.copy(shares.partition(X[i, j], t.index), shares.partition(Y[i, j], t.index))
