"""The transposes of the tutorial, from the slowest to the shortest."""

import tegula.language as tg


@tg.kernel
def naive(x, y):
    i, j = tg.grid(x.tiles(8, 32), threads=256)
    with tg.threads() as t:
        down, across = t.coordinates(8, 32)
        row, column = i * 8 + down, j * 32 + across
        tg.store(y.at(column, row), tg.load(x.at(row, column)))


@tg.kernel
def staged(x, y, swizzles: bool):
    i, j = tg.grid(x.tiles(32, 32), threads=256)
    buffer = tg.shared((32, 32), x.dtype)
    with tg.threads() as t:
        down, across = t.coordinates(8, 32)
        for row in (down + k for k in range(0, 32, 8)):
            buffer[row, across ^ row if swizzles else across] = tg.load(x.at(i * 32 + row, j * 32 + across)).fill(0)
        tg.barrier()
        for row in (down + k for k in range(0, 32, 8)):
            tg.store(y.at(j * 32 + row, i * 32 + across), buffer[across, row ^ across if swizzles else row])


@tg.kernel
def in_blocks(x, y):
    X, Y = x.tiles(32, 64), y.tiles(64, 32)
    i, j = tg.grid(X, threads=128)
    with tg.threads() as t:
        source = tg.TiledCopy("(8,16):(1,8)", "(4,4)").partition(X[i, j], t.index)
        target = tg.TiledCopy("(16,8):(8,1)", "(4,4)").partition(Y[j, i], t.index)
        tg.store(target, tg.load(source).T)


@tg.kernel
def by_offsets(x, y):
    i, j = tg.grid(x.tiles(64, 64))
    row, column = (i * 64 + tg.arange(64))[:, None], j * 64 + tg.arange(64)
    inside = (row < x.size(0)) & (column < x.size(1))
    values = tg.load(x.data() + row * x.stride(0) + column, mask=inside)
    tg.store(y.data() + column * y.stride(0) + row, values, mask=inside)


@tg.kernel
def by_tiles(x, y):
    X, Y = x.tiles(64, 64), y.tiles(64, 64)
    i, j = tg.grid(X)
    tg.store(Y[j, i], tg.load(X[i, j]).T)
