"""How the operators run under `torch.vmap`: with one call for the whole batch, wherever their kernels allow.

A rule gets the operator and its arguments. Each tensor that is mapped over comes with the batch as its first axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import _native
from . import _operators
from ._registration import Operator, define_batching


@dataclass
class _Batch:
    size: int
    # For each argument, whether it has the batch's axis.
    is_mapped: list[bool]

    def spread(self, *arguments: Any) -> list[Any]:
        """The leading arguments, with the batch's axis added as a view to each tensor that lacks it."""
        return [
            x.expand(self.size, *x.shape) if isinstance(x, Tensor) and not is_mapped else x
            for x, is_mapped in zip(arguments, self.is_mapped, strict=False)
        ]


def _rule(*operators: Any, least_axes: int = 1) -> Callable[[Callable[..., Any]], None]:
    """`least_axes` keeps a kernel from taking the batch for an axis that its first argument lacks."""

    def register(rule: Callable[..., Any]) -> None:
        for op in operators:

            def batched(info: Any, dims: tuple[int | None, ...], *given: Any, op: Any = op) -> tuple[Any, int]:
                _check_axes(op, given[0], dims[0] is not None, least_axes)
                arguments = (x if dim is None else x.movedim(dim, 0) for x, dim in zip(given, dims, strict=True))
                return rule(op, _Batch(info.batch_size, [dim is not None for dim in dims]), *arguments), 0

            define_batching(op, batched)

    return register


def _check_axes(op: Any, x: Tensor, is_mapped: bool, least: int) -> None:
    if x.ndim - is_mapped < least:
        raise _native.Error(f"{op.name()} needs {least} or more axes, but each example has {x.ndim - is_mapped}")


def _map_results(function: Callable[[Any], Tensor], results: Any) -> Any:
    return tuple(map(function, results)) if isinstance(results, tuple) else function(results)


def _one_by_one(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    if batch.size == 0:
        raise NotImplementedError(
            "Tegula cannot map over an empty batch of weights, biases or packed sequences' starts"
        )
    spread = batch.spread(*arguments)
    results = [op(*(x[i] if isinstance(x, Tensor) else x for x in spread)) for i in range(batch.size)]
    return _map_results(torch.stack, tuple(zip(*results, strict=True)) if isinstance(results[0], tuple) else results)


def _aligned(batch: _Batch, a: Tensor, b: Tensor) -> list[Tensor]:
    """Broadcasting pairs axes from the last one back, so the batch must come before all of the other tensor's axes."""
    rank = max(a.ndim - batch.is_mapped[0], b.ndim - batch.is_mapped[1])
    return [
        x[(slice(None), *[None] * (rank + 1 - x.ndim))] if is_mapped else x
        for x, is_mapped in zip((a, b), batch.is_mapped, strict=False)
    ]


@_rule(_operators.add, least_axes=0)
def _add(op: Operator, batch: _Batch, a: Tensor, b: Tensor) -> Any:
    return op(*_aligned(batch, a, b))


@_rule(_operators.matmul, least_axes=2)
def _matmul(op: Operator, batch: _Batch, a: Tensor, b: Tensor, tf32: bool) -> Any:
    _check_axes(op, b, batch.is_mapped[1], 2)
    return op(*_aligned(batch, a, b), tf32)


@_rule(_operators.transpose, least_axes=2)
def _transpose(op: Operator, batch: _Batch, x: Tensor) -> Any:
    return op(x)


@_rule(_operators.sum_along)
def _sum_along(op: Operator, batch: _Batch, x: Tensor, dim: int) -> Any:
    return op(x, dim + 1)


@_rule(
    _operators.cumsum,
    _operators.softmax,
    _operators.softmax_backward,
    _operators.softmax_second,
    _operators.norm_second,
)
def _along_rows(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    return op(*batch.spread(*arguments))


@_rule(_operators.cumsum_of_columns, _operators.softmax_of_columns, least_axes=2)
def _along_columns(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    return op(*arguments)


@_rule(_operators.norm)
def _norm(op: Operator, batch: _Batch, x: Tensor, *rest: Any) -> Any:
    # The kernel takes one weight and one bias for all rows.
    return _one_by_one(op, batch, x, *rest) if any(batch.is_mapped[1:]) else op(x, *rest)


@_rule(_operators.norm_backward)
def _norm_backward(
    op: Operator, batch: _Batch, x: Tensor, g: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> Any:
    if any(batch.is_mapped[2:]):
        return _one_by_one(op, batch, x, g, weight, bias, *options)
    x, g = batch.spread(x, g)
    dx = op(x, g, weight, None, *options)[0]
    # The kernel would sum the parameters' gradients over the whole batch, but each example needs its own.
    wide = torch.promote_types(x.dtype, torch.float32)
    x, g = (each.to(wide).unsqueeze(1).flatten(1, -2) for each in (x, g))
    absent = dx.new_empty(batch.size, 0)
    dweight = absent if weight is None else (g * _operators.norm(x, None, None, *options)).sum(1).to(weight.dtype)
    return dx, dweight, absent if bias is None else g.sum(1).to(bias.dtype)


@_rule(
    _operators.attention,
    _operators.grid_sample,
    _operators.grid_sample_backward,
    _operators.grid_sample_second,
    _operators.trilinear,
    _operators.trilinear_backward,
    _operators.trilinear_second,
)
def _with_own_batch(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    """These already treat each index of their first axis apart, so the batch joins that axis."""
    spread = batch.spread(*arguments)
    results = op(*(x.flatten(0, 1) if isinstance(x, Tensor) else x for x in spread))
    count = spread[0].shape[1]
    # A gradient that is not wanted is empty, and is the only result with one axis.
    return _map_results(lambda y: y.unflatten(0, (batch.size, count if y.ndim > 1 else 0)), results)


@_rule(_operators.cross_entropy, _operators.cross_entropy_backward, least_axes=2)
def _cross_entropy(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    spread = batch.spread(*arguments)
    results = op(*(x.flatten(0, 1) if isinstance(x, Tensor) else x for x in spread))
    return _map_results(lambda y: y.unflatten(0, spread[0].shape[:2]), results)


@_rule(_operators.attention_forward, _operators.attention_backward)
def _attention(op: Operator, batch: _Batch, *arguments: Any) -> Any:
    mask_at, starts = 3, slice(5, 7)
    # All of a call's heads have the same packed sequences.
    if any(batch.is_mapped[starts]):
        return _one_by_one(op, batch, *arguments)
    spread = batch.spread(*arguments)
    count, mask = spread[0].shape[1], spread[mask_at]
    if mask is not None:
        spread[mask_at] = mask.expand(-1, count, -1, -1, -1)
    spread[starts] = None, None
    joined = [x.flatten(0, 1) if isinstance(x, Tensor) else x for x in spread]
    joined[starts] = arguments[starts]
    results = [y.unflatten(0, (batch.size, count if y.ndim > 1 else 0)) for y in op(*joined)]
    wants_mask = op is _operators.attention_backward and arguments[-1]
    if wants_mask and mask.shape[1] != count:
        results[-1] = results[-1].sum(1, keepdim=True)
    return tuple(results)
