"""Escape counts over [-2,1] x [-1.5,1.5], with one pixel in each thread."""

import tegula.language as tg
from tegula.language import Tile


@tg.kernel
def mandelbrot(out, most: Tile):
    i, j = tg.grid(out.tiles(8, 32), threads=256)
    with tg.threads() as t:
        down, across = t.coordinates(8, 32)
        row, column = i * 8 + down, j * 32 + across
        x, y, n = tg.zeros(()), tg.zeros(()), tg.zeros((), tg.i32)
        cy, cx = row * (3 / out.size(0)) - 1.5, column * (3 / out.size(1)) - 2
        while n < most and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            n += 1
        tg.store(out.at(row, column), n)
