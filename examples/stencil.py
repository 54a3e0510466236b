"""A five-point Laplacian. Each neighbour is a window that is moved by one, and what lies past the edge counts as 0."""

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def laplacian(x, y):
    Y = y.tiles(16, 128)
    i, j = tg.grid(Y)

    def moved(down: int, right: int) -> Tile:
        return tg.load(x.window((16, 128), (i * 16 + down, j * 128 + right))).fill(0)

    tg.store(Y[i, j], moved(-1, 0) + moved(1, 0) + moved(0, -1) + moved(0, 1) - 4 * moved(0, 0))
