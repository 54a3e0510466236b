"""Normalises each row. One reduction gives its mean and its variance, by Welford's method."""

import tegula.language as tg


def merge(a, b):
    """Each side is a count, a mean, and a sum of squared deviations."""
    count = a[0] + b[0]
    share, gap = b[0] / tg.maximum(count, 1), b[1] - a[1]
    mean, between = a[1] + gap * share, gap * gap * a[0] * share
    return count, mean, a[2] + b[2] + between


@tg.kernel
def standardise(x, out):
    length, i = x.constant_size(1), tg.grid(x.size(0))
    row = tg.load(tg.whole(x[i])).to(tg.f32)
    each = tg.full(length, 1, tg.f32), row, tg.zeros(length)
    _, mean, squares = tg.reduce(each, 0, (0, 0, 0), merge, keepdims=True)
    tg.store(out[i].tile(length, 0), (row - mean) * tg.rsqrt(squares / length + 1e-5))
