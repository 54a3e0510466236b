"""Brings the operands of `add` to one type, by PyTorch's rules."""

from typing import Any

import torch
from torch import Tensor

from .. import _exchange, _native


def _result_type(a: Any, b: Any) -> torch.dtype:
    if not torch.compiler.is_dynamo_compiling():
        return torch.result_type(a, b)
    # Dynamo cannot trace that function, so it gets a sum of empty tensors that promote as the operands do.
    a, b = (x.new_empty((0,) * min(x.ndim, 1)) if isinstance(x, Tensor) else x for x in (a, b))
    return torch.add(a, b).dtype


def _fits(number: Any, dtype: torch.dtype) -> bool:
    if not isinstance(number, (int, float)) or dtype.is_complex:
        return False
    return dtype is torch.bool or abs(number) <= (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max


def _converted(x: Any, dtype: torch.dtype, other: Any) -> Any:
    if isinstance(x, Tensor):
        # One number on the CPU may be added to a tensor on any device.
        return x.to(other.device if x.ndim == 0 and x.is_cpu and isinstance(other, Tensor) else x.device, dtype)
    # `new_full` refuses a number that is too large for the type, but arithmetic lets it wrap round or become infinite.
    return other.new_full((), x, dtype=dtype) if _fits(x, dtype) else other.new_ones((), dtype=dtype) * x


def in_common_type(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype and a.ndim > 0 and b.ndim > 0:
        return a, b
    a, b = _exchange.python_number(a), _exchange.python_number(b)
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        a = torch.tensor(a)
    dtype = _result_type(a, b)
    return _converted(a, dtype, b), _converted(b, dtype, a)


def scaled(x: Tensor, alpha: Any) -> Tensor:
    """`alpha * x`, where 16-bit floats become float32."""
    alpha = _exchange.python_number(alpha)
    if isinstance(alpha, complex) or (isinstance(alpha, float) and not x.is_floating_point() and not x.is_complex()):
        raise _native.Error(f"alpha is {alpha}, which a sum of type {x.dtype} cannot take")
    if x.dtype is torch.bool:
        return x * bool(alpha)
    product: Tensor = (x.float() if x.dtype in (torch.float16, torch.bfloat16) else x) * alpha
    return product
