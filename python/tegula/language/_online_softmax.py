"""A softmax over scores that come a tile at a time."""

from ._record import record
from ._tile import Operand, Tile, _tile
from ._types import DType, as_dtype


class OnlineSoftmax:
    """softmax(scores * scale) @ values, for scores and values that come a tile at a time, as in attention.

    The same arithmetic written by hand is a recurrence, whose gradient is slow. This one's gradient computes each
    tile's weights again from the log-sum-exp, in any order.

    `scale` is a positive scalar, and `dtype` is f32 or f64. With a `width` of 0 it takes no values.
    """

    def __init__(self, rows: int, width: int, scale: Operand = 1, dtype: DType = DType.f32) -> None:
        self._state = tuple(record("OnlineSoftmax", rows, width, scale, as_dtype(dtype)))

    def add(self, scores: Tile, values: Tile | None = None) -> None:
        """`scores` is (rows, n), and `values` is (n, width). A score that is absent, or -inf, has no weight."""
        self._state = tuple(record("OnlineSoftmax.add", self._state, [scores] if values is None else [scores, values]))

    def result(self) -> Tile:
        """(rows, width). A row with no weights gives zeros."""
        return _tile("OnlineSoftmax.result", self._state)

    def log_sum_exp(self) -> Tile:
        """(rows,), of the scaled scores."""
        return _tile("OnlineSoftmax.log_sum_exp", self._state)
