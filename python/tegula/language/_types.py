"""Element types."""

import enum
import sys
from typing import Any

from .._exchange import DTYPE_NAMES


def _name_of(dtype: object) -> str:
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")


class DType(enum.Enum):
    """The type of an element. e4m3 and e5m2 are the 8-bit floats. It equals PyTorch's and NumPy's of the same type."""

    boolean, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64 = range(15)

    @property
    def is_float(self) -> bool:
        return bool(self.value >= DType.e4m3.value)

    @property
    def bits(self) -> int:
        return 8 if self.name in ("boolean", "e4m3", "e5m2") else int(self.name.lstrip("iubf"))

    @property
    def max(self) -> float:
        """The largest finite value."""
        if self.is_float:
            floats = [448.0, 57344.0, 65504.0, (2 - 2**-7) * 2.0**127, (2 - 2**-23) * 2.0**127, sys.float_info.max]
            return float(floats[self.value - DType.e4m3.value])
        return True if self is DType.boolean else (1 << (self.bits - self.name.startswith("i"))) - 1

    def __eq__(self, other: object) -> bool:
        return self is other or (not isinstance(other, DType) and _name_of(other) == DTYPE_NAMES[self.value])

    __hash__ = enum.Enum.__hash__

    def __repr__(self) -> str:
        return "bool" if self is DType.boolean else self.name

    __str__ = __repr__


def as_dtype(dtype: Any) -> DType:
    """It also takes PyTorch's and NumPy's types."""
    if isinstance(dtype, DType):
        return dtype
    if (name := _name_of(dtype)) not in DTYPE_NAMES:
        raise TypeError(f"expected an element type such as tg.f32, not {dtype!r}")
    return DType(DTYPE_NAMES.index(name))
