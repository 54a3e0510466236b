"""Element types."""

import enum
from typing import Any

from .._exchange import DTYPE_NAMES


class DType(enum.Enum):
    """The type of an element. e4m3 and e5m2 are the 8-bit floats."""

    boolean, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64 = range(15)

    @property
    def is_float(self) -> bool:
        return bool(self.value >= DType.e4m3.value)

    def __repr__(self) -> str:
        return "bool" if self is DType.boolean else self.name

    __str__ = __repr__


def as_dtype(dtype: Any) -> DType:
    """It also takes PyTorch's and NumPy's types."""
    if isinstance(dtype, DType):
        return dtype
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in DTYPE_NAMES:
        raise TypeError(f"expected an element type such as tg.f32, not {dtype!r}")
    return DType(DTYPE_NAMES.index(name))
