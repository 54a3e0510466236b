"""How the operators split over several devices, for DTensor. It redistributes arguments that no rule takes.

A rule gives, for one axis of the mesh, each way in which the results and then the arguments may be placed.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

_Ways = Iterator[list[Any]]
_WHOLE, _SUMMED = Replicate(), Partial()


def _rule(*names: str, results: int = 1) -> Callable[[Callable[..., _Ways]], None]:
    """A way lists the results and the leading arguments. What is no tensor gets no placement."""

    def register(ways: Callable[..., _Ways]) -> None:
        def strategies(*arguments: Any) -> list[tuple[list[Any], list[Any]]]:
            def of_arguments(way: list[Any]) -> list[Any]:
                places = way[results:] + [_WHOLE] * len(arguments)
                return [
                    place if hasattr(x, "placements") else None for x, place in zip(arguments, places, strict=False)
                ]

            return [(way[:results], of_arguments(way)) for way in ([_WHOLE] * results, *ways(*arguments))]

        for name in names:
            register_sharding(getattr(torch.ops.tegula, name).default)(strategies)

    return register


def _broadcast(x: Any, dim: int, rank: int) -> Any:
    """The place of `x` where the result, of this rank, is split along `dim`."""
    own = dim - rank + x.ndim
    return Shard(own) if own >= 0 and x.shape[own] > 1 else _WHOLE


def _splits(a: Any, b: Any, count: int) -> _Ways:
    rank = max(a.ndim, b.ndim)
    ways = ([Shard(dim), _broadcast(a, dim, rank), _broadcast(b, dim, rank)] for dim in range(count))
    return (way for way in ways if way[1:] != [_WHOLE, _WHOLE])


def _if(wanted: object, place: Any) -> Any:
    """A gradient that is not wanted is empty."""
    return place if wanted else _WHOLE


@_rule("add")
def _add(a: Any, b: Any) -> _Ways:
    return _splits(a, b, max(a.ndim, b.ndim))


@_rule("transpose")
def _transpose(x: Any) -> _Ways:
    for dim in range(x.ndim):
        yield [Shard(dim if dim < x.ndim - 2 else 2 * x.ndim - 3 - dim), Shard(dim)]


@_rule("sum_along")
def _sum_along(x: Any, summed: int) -> _Ways:
    yield [_SUMMED, _SUMMED]
    for dim in range(x.ndim):
        yield [_SUMMED if dim == summed else Shard(dim), Shard(dim)]


@_rule("cumsum", "softmax", "norm")
def _along_rows(x: Any, *rest: Any) -> _Ways:
    return ([Shard(dim)] * 2 for dim in range(x.ndim - 1))


@_rule("softmax_backward")
def _softmax_backward(y: Any, g: Any) -> _Ways:
    return ([Shard(dim)] * 3 for dim in range(y.ndim - 1))


@_rule("softmax_second", "norm_second", results=2)
def _second_along_rows(x: Any, *rest: Any) -> _Ways:
    return ([Shard(dim)] * 5 for dim in range(x.ndim - 1))


@_rule("norm_backward", results=3)
def _norm_backward(x: Any, g: Any, weight: Any, bias: Any, *rest: Any) -> _Ways:
    for dim in range(x.ndim - 1):
        yield [Shard(dim), _if(weight, _SUMMED), _if(bias, _SUMMED), Shard(dim), Shard(dim)]


@_rule("matmul")
def _matmul(a: Any, b: Any, tf32: bool) -> _Ways:
    rank = max(a.ndim, b.ndim)
    yield from _splits(a, b, rank - 2)
    yield [Shard(rank - 2), Shard(a.ndim - 2), _WHOLE]
    yield [Shard(rank - 1), _WHOLE, Shard(b.ndim - 1)]
    yield [_SUMMED, Shard(a.ndim - 1), Shard(b.ndim - 2)]


def _attention_splits(q: Any, k: Any) -> list[Shard]:
    # Each device must get the heads of the keys that its queries share.
    splits_heads = k.shape[1] == q.shape[1] or k.shape[1] % q.mesh.size() == 0
    return [Shard(0), Shard(1)] if splits_heads else [Shard(0)]


def _attention_inputs(split: Shard, mask: Any) -> list[Any]:
    """The places of q, k, v, the mask, the seeds and the starts of packed sequences."""
    return [split, split, split, _broadcast(mask, split.dim, 4) if mask else _WHOLE, split, _WHOLE, _WHOLE]


@_rule("attention")
def _attention(q: Any, k: Any, *rest: Any) -> _Ways:
    return ([split] * 4 for split in _attention_splits(q, k))


@_rule("attention_forward", results=3)
def _attention_forward(q: Any, k: Any, v: Any, mask: Any, *rest: Any) -> _Ways:
    has_remainder = mask and mask.tensor_meta.dtype.is_floating_point
    for split in _attention_splits(q, k):
        yield [split, split, _if(has_remainder, split), *_attention_inputs(split, mask)]


@_rule("attention_backward", results=4)
def _attention_backward(q: Any, k: Any, v: Any, mask: Any, *rest: Any) -> _Ways:
    for split in _attention_splits(q, k):
        inputs = _attention_inputs(split, mask)
        of_mask = _SUMMED if inputs[3] is _WHOLE else split
        yield [split, split, split, _if(rest[-1], of_mask), *inputs, *[split] * 5]


@_rule("cross_entropy", results=2)
def _cross_entropy(*arguments: Any) -> _Ways:
    yield [Shard(0)] * 4


@_rule("cross_entropy_backward")
def _cross_entropy_backward(*arguments: Any) -> _Ways:
    yield [Shard(0)] * 5


@_rule("trilinear")
def _trilinear(feats: Any, points: Any) -> _Ways:
    yield [Shard(0)] * 3


@_rule("trilinear_backward", results=2)
def _trilinear_backward(feats: Any, points: Any, g: Any, wants_feats: int, wants_points: int) -> _Ways:
    yield [_if(wants_feats, Shard(0)), _if(wants_points, Shard(0)), *[Shard(0)] * 3]


@_rule("trilinear_second", results=3)
def _trilinear_second(*tensors: Any) -> _Ways:
    yield [Shard(0)] * 8


@_rule("grid_sample")
def _grid_sample(*arguments: Any) -> _Ways:
    yield [Shard(0)] * 3
    yield [Shard(2), _WHOLE, Shard(1)]


@_rule("grid_sample_backward", results=2)
def _grid_sample_backward(*arguments: Any) -> _Ways:
    wants_x, wants_points = arguments[5:7]
    yield [_if(wants_x, Shard(0)), _if(wants_points, Shard(0)), *[Shard(0)] * 3]
    yield [_if(wants_x, _SUMMED), _if(wants_points, Shard(1)), _WHOLE, Shard(1), Shard(2)]


@_rule("grid_sample_second", results=3)
def _grid_sample_second(x: Any, points: Any, g: Any, of_dx: Any, of_dpoints: Any, *options: Any) -> _Ways:
    yield [_if(of_dpoints, Shard(0)), *[Shard(0)] * 7]
    yield [_if(of_dpoints, _SUMMED), Shard(1), Shard(2), _WHOLE, Shard(1), Shard(2), _WHOLE, Shard(1)]
