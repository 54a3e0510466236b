"""One launch that updates many tensors of different sizes: a step of gradient descent with momentum."""

import itertools

import tegula.language as tg
from tegula.language import Tensor, Tile


@tg.kernel
def momentum_step(weights: list[Tensor], gradients: list[Tensor], velocities: list[Tensor], rate: Tile):
    parts = [[x.reshape(-1).tiles(2048) for x in each] for each in zip(weights, gradients, velocities, strict=True)]
    # The grid has the first tensor's tiles, then the second's, and so on.
    starts = list(itertools.accumulate((W.count(0) for W, _, _ in parts), initial=tg.zeros((), tg.i64)))
    index = tg.grid(starts[-1])
    for (W, G, V), start, end in zip(parts, starts, starts[1:], strict=False):
        i = index - start
        if start <= index < end:
            velocity = 0.9 * tg.load(V[i]) + tg.load(G[i])
            tg.store(V[i], velocity)
            tg.store(W[i], tg.load(W[i]) - rate * velocity)
