"""Texture memory: read-only arrays of one to three axes, which the GPU filters as it reads them."""

from __future__ import annotations

from typing import Literal, get_args

from .. import _native
from ._record import Traced
from ._tile import Operand, Tile, _tile

_Filter = Literal["nearest", "linear"]
_Outside = Literal["clamp", "zeros", "wrap", "mirror"]


class Texels(_native.Texels):
    """A copy of an array in texture memory, which a kernel receives as a `Texture`.

    The array has one to three axes, and then one of 1, 2 or 4 channels. It is f32, f16, or u8, whose 0 to 255 are read
    as 0 to 1. If `normalised`, coordinates run from 0 to 1 along each axis, which "wrap" and "mirror" need.
    """

    def __init__(
        self, array: object, filter: _Filter = "linear", outside: _Outside = "clamp", normalised: bool = False
    ) -> None:
        for given, choices in ((filter, get_args(_Filter)), (outside, get_args(_Outside))):
            if given not in choices:
                raise ValueError(f"expected one of {', '.join(choices)}, not {given!r}")
        super().__init__(array, get_args(_Filter).index(filter), get_args(_Outside).index(outside), normalised)


class Texture(Traced):
    """What a kernel receives for `Texels`. The channels do not count as an axis."""

    @property
    def ndim(self) -> int:
        return len(self._handle.shape)

    def size(self, axis: int) -> Tile:
        """An i64 scalar."""
        return _tile("a texture's size", self, axis)


def sample(texture: Texture, *coordinates: Operand) -> Tile:
    """The texture at these points, as f32, with a last axis for the channels. Texel i's centre is at i + 0.5."""
    return _tile("sample", texture, coordinates)
