"""What a kernel can say about its own gradient. Neither function changes a value, or costs the kernel anything."""

from ._tile import Operand, Tile, _tile


def stop_gradient(tile: Operand) -> Tile:
    """The same tile, through which no gradient passes."""
    return _tile("stop_gradient", tile)


def with_gradient_of(value: Operand, stand_in: Operand) -> Tile:
    """`value`, with the derivative of `stand_in`.

    `with_gradient_of(round(x), x)` is a straight-through estimator, and
    `with_gradient_of(f(x), stop_gradient(slope) * x)` gives f a rule of your own.
    """
    return _tile("with_gradient_of", value, stand_in)
