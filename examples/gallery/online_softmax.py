"""softmax(scores) @ values, taken a tile of keys at a time."""

import tegula.language as tg
from tegula.language import Tile

FLOAT_MAX = 3.4028234663852886e38


class OnlineSoftmax:
    def __init__(self, rows: int, width: int) -> None:
        self.top, self.total, self.acc = tg.full((rows, 1), -FLOAT_MAX), tg.zeros((rows, 1)), tg.zeros((rows, width))

    def add(self, scores: Tile, values: Tile) -> None:
        top = tg.maximum(self.top, scores.max(axis=1, keepdims=True))
        p, fade = tg.exp(scores - top), tg.exp(self.top - top)
        self.total = self.total * fade + p.sum(axis=1, keepdims=True)
        self.acc = self.acc * fade + p.to(values.dtype) @ values
        self.top = top

    def result(self) -> Tile:
        return self.acc / tg.maximum(self.total, 1e-30)

    def log_sum_exp(self) -> Tile:
        return (self.top + tg.log(self.total)).squeeze(1)
