"""The operators under `torch.ops.tegula`: what autograd, torch.compile and the other transforms see.

Their results are dense. A gradient that is not wanted is returned as an empty tensor.
"""

import math
import sys
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import _native
from ._attention_operators import attention as attention
from ._attention_operators import attention_backward as attention_backward
from ._attention_operators import attention_forward as attention_forward
from ._registration import Operator, define, run

_kernels = _native.dispatched
_is_deterministic = torch.are_deterministic_algorithms_enabled
_Gradients = tuple[Tensor | None, ...]
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_operators: Any = sys.modules[__name__]


def functions() -> "_native._Forward":
    """Dynamo must see the operators. Otherwise the native module decides whether a call needs them."""
    return _operators if is_dynamo_compiling() else _native.eager


def _dense_like(x: Tensor, wanted: int = True) -> Tensor:
    return x.new_empty(x.shape if wanted else 0)


def _if(wanted: int, x: Tensor | None) -> Tensor | None:
    return x if wanted else None


def _rows(x: Tensor) -> Tensor:
    """`Size.numel` would turn symbolic sizes into fixed ones, and so compile a graph for each."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    """Every operator's tensors come before its other arguments."""
    count = len(inputs)
    while isinstance(inputs[count - 1], _NUMBERS):
        count -= 1
    ctx.save_for_backward(*inputs[:count])
    ctx.constants = inputs[count:]


def _save_for_some_gradients(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    """A result that nothing used gets None. Zeros would cost a pass over memory, and would not be a DTensor."""
    _save_inputs(ctx, inputs, output)
    ctx.set_materialize_grads(False)


def _sum_along(x: Tensor, dim: int) -> Tensor:
    before, after = x.shape[:dim].numel(), x.shape[dim + 1 :].numel()
    out = _sum_along_result(x, dim)
    _kernels.sum_middle(x.reshape(before, x.shape[dim], after), out.view(before, after))
    return out


def _sum_along_result(x: Tensor, dim: int) -> Tensor:
    return x.new_empty((*x.shape[:dim], 1, *x.shape[dim + 1 :]))


sum_along = define(
    "sum_along(Tensor x, SymInt dim) -> Tensor",
    _sum_along,
    _sum_along_result,
    lambda ctx, g: (g.expand(ctx.shape), None),
    lambda ctx, inputs, output: setattr(ctx, "shape", inputs[0].shape),
)


def _undo_broadcast(g: Tensor, shape: torch.Size) -> Tensor:
    if g.shape == shape:
        return g
    for dim in range(g.ndim):
        own = dim - g.ndim + len(shape)
        if g.shape[dim] != 1 and (own < 0 or shape[own] == 1):
            g = run(sum_along, g, dim)
    return g.reshape(shape)


def _add_gradients(ctx: Any, g: Tensor) -> _Gradients:
    return tuple(
        _undo_broadcast(g, shape) if wanted else None
        for shape, wanted in zip(ctx.shapes, ctx.needs_input_grad, strict=True)
    )


add = define(
    "add(Tensor a, Tensor b) -> Tensor",
    _kernels.add,
    lambda a, b: a.new_empty(torch.broadcast_shapes(a.shape, b.shape)),
    _add_gradients,
    lambda ctx, inputs, output: setattr(ctx, "shapes", (inputs[0].shape, inputs[1].shape)),
)


transpose: Operator = define(
    "transpose(Tensor x) -> Tensor", _kernels.transpose, lambda x: _dense_like(x.mT), lambda ctx, g: run(transpose, g)
)


def _save_direction(ctx: Any, inputs: tuple[Tensor, bool], output: Tensor) -> None:
    ctx.from_the_end = inputs[1]


cumsum: Operator = define(
    "cumsum(Tensor x, bool from_the_end) -> Tensor",
    _kernels.cumsum,
    lambda x, from_the_end: _dense_like(x),
    lambda ctx, g: (run(cumsum, g, not ctx.from_the_end), None),
    _save_direction,
)
# The columns are the last axis but one. With the axis moved to the end instead, the result would be transposed.
cumsum_of_columns: Operator = define(
    "cumsum_of_columns(Tensor x, bool from_the_end) -> Tensor",
    _kernels.cumsum_of_columns,
    lambda x, from_the_end: _dense_like(x),
    lambda ctx, g: (run(cumsum_of_columns, g, not ctx.from_the_end), None),
    _save_direction,
)


def _matmul_result(a: Tensor, b: Tensor, tf32: bool) -> Tensor:
    dtype = a.dtype if a.element_size() > 1 else torch.bfloat16 if a.is_floating_point() else torch.int32
    return a.new_empty((*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), dtype=dtype)


def _matmul_gradients(ctx: Any, g: Tensor) -> _Gradients:
    (a, b), (tf32,) = ctx.saved_tensors, ctx.constants
    da = _undo_broadcast(run(matmul, g, b.mT, tf32), a.shape) if ctx.needs_input_grad[0] else None
    if not ctx.needs_input_grad[1]:
        return da, None, None
    if b.ndim == 2:
        # For one matrix against a batch, the batch becomes part of the depth.
        return da, run(matmul, _rows(a).mT, _rows(g), tf32), None
    return da, _undo_broadcast(run(matmul, a.mT, g, tf32), b.shape), None


matmul = define(
    "matmul(Tensor a, Tensor b, bool tf32) -> Tensor", _kernels.matmul, _matmul_result, _matmul_gradients, _save_inputs
)


def _softmax_backward(y: Tensor, g: Tensor) -> Tensor:
    dx = _kernels.softmax_backward(_rows(y), _rows(g))
    # Unlike a view, this leaves a result that autograd lets its users change in place.
    return dx if y.ndim == 2 else dx.resize_(y.shape)


def _softmax_second(y: Tensor, g: Tensor, of_dx: Tensor) -> tuple[Tensor, Tensor]:
    dy, dg = _dense_like(y), _dense_like(g)
    _kernels.softmax_second(_rows(y), _rows(g), _rows(of_dx), _is_deterministic(), _rows(dy), _rows(dg))
    return dy, dg


softmax = define(
    "softmax(Tensor x) -> Tensor",
    _kernels.softmax,
    lambda x: _dense_like(x),
    lambda ctx, g: run(softmax_backward, ctx.saved_tensors[0], g),
    lambda ctx, inputs, output: ctx.save_for_backward(output),
)
softmax_of_columns = define(
    "softmax_of_columns(Tensor x) -> Tensor",
    _kernels.softmax_of_columns,
    lambda x: _dense_like(x),
    lambda ctx, g: run(softmax_backward, ctx.saved_tensors[0].mT, g.mT).mT,
    lambda ctx, inputs, output: ctx.save_for_backward(output),
)
softmax_backward: Operator = define(
    "softmax_backward(Tensor y, Tensor g) -> Tensor",
    _softmax_backward,
    lambda y, g: _dense_like(y),
    lambda ctx, of_dx: softmax_second(*ctx.saved_tensors, of_dx),
    _save_inputs,
)
softmax_second: Operator = define(
    "softmax_second(Tensor y, Tensor g, Tensor of_dx) -> (Tensor, Tensor)",
    _softmax_second,
    lambda y, g, of_dx: (_dense_like(y), _dense_like(g)),
)


def _cross_entropy_results(logits: Tensor, targets: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    working = torch.promote_types(logits.dtype, torch.float32)
    return logits.new_empty(targets.shape, dtype=working), logits.new_empty(targets.shape, dtype=working)


def _save_for_cross_entropy(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    """As `_save_for_some_gradients`, but without its search for the tensors, which would show in the host's time."""
    ctx.save_for_backward(inputs[0], inputs[1], output[1])
    ctx.constants = inputs[2:]
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(output[1])


def _cross_entropy_gradients(ctx: Any, g: Tensor | None, _: object) -> _Gradients:
    dlogits = None if g is None else run(cross_entropy_backward, *ctx.saved_tensors, g, *ctx.constants)
    return dlogits, None, None, None


def _cross_entropy_second_gradients(ctx: Any, of_dlogits: Tensor) -> _Gradients:
    """The first gradient is g times the softmax of the logits, less a constant."""
    logits, targets, log_sum_exp, g = ctx.saved_tensors
    slopes = cross_entropy_backward(logits, targets, log_sum_exp, torch.ones_like(g), *ctx.constants)
    counted = (g * (targets != ctx.constants[0])).unsqueeze(1)
    dlogits = (softmax_backward(softmax(logits), of_dlogits) * counted).to(logits.dtype)
    return dlogits, None, None, (of_dlogits.to(g.dtype) * slopes).sum(1), None, None


# The results are each row's loss and its log-sum-exp, which is only for the backward pass.
cross_entropy = define(
    "cross_entropy(Tensor logits, Tensor targets, SymInt ignore_index, float label_smoothing) -> (Tensor, Tensor)",
    _kernels.cross_entropy,
    _cross_entropy_results,
    _cross_entropy_gradients,
    _save_for_cross_entropy,
)
cross_entropy_backward: Operator = define(
    "cross_entropy_backward(Tensor logits, Tensor targets, Tensor log_sum_exp, Tensor g, SymInt ignore_index,"
    " float label_smoothing) -> Tensor",
    _kernels.cross_entropy_backward,
    lambda logits, *rest: _dense_like(logits),
    _cross_entropy_second_gradients,
    _save_inputs,
)


def _mean_cross_entropy_results(logits: Tensor, targets: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    working = torch.promote_types(logits.dtype, torch.float32)
    return logits.new_empty(()), logits.new_empty(2 * targets.numel(), dtype=working)


def _mean_cross_entropy_gradients(ctx: Any, g: Tensor | None, _: object) -> _Gradients:
    if g is None:
        return None, None, None, None
    logits, targets, terms = ctx.saved_tensors
    rows = targets.numel()
    share = g.to(terms.dtype) / (targets != ctx.constants[0]).sum().clamp(min=1)
    dlogits = run(cross_entropy_backward, logits, targets, terms[:rows], share.expand(rows), *ctx.constants)
    return dlogits, None, None, None


# The losses and their mean in one call, since taking the mean in PyTorch would triple the host's time. It has no rules
# for the transforms, so `_is_usual_loss` keeps them away from it. The second result starts with the rows' log-sum-exps.
_mean_cross_entropy = define(
    "_mean_cross_entropy(Tensor logits, Tensor targets, SymInt ignore_index, float smoothing) -> (Tensor, Tensor)",
    _kernels._mean_cross_entropy,
    _mean_cross_entropy_results,
    _mean_cross_entropy_gradients,
    _save_for_cross_entropy,
)


def _norm_backward(
    x: Tensor, g: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centres: bool
) -> tuple[Tensor, Tensor, Tensor]:
    dx, dweight, dbias = _norm_backward_results(x, g, weight, bias, eps, centres)
    _kernels.norm_backward(
        _rows(x),
        _rows(g),
        weight,
        bias,
        eps,
        centres,
        _rows(dx),
        _if(weight is not None, dweight),
        _if(bias is not None, dbias),
    )
    return dx, dweight, dbias


def _norm_backward_results(
    x: Tensor, g: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centres: bool
) -> tuple[Tensor, Tensor, Tensor]:
    dweight, dbias = (x.new_empty(0) if each is None else _dense_like(each) for each in (weight, bias))
    return _dense_like(x), dweight, dbias


def _norm_gradients(ctx: Any, g: Tensor) -> _Gradients:
    x, weight, bias = ctx.saved_tensors
    dx, dweight, dbias = run(norm_backward, x, g, weight, bias, *ctx.constants)
    return dx, _if(weight is not None, dweight), _if(bias is not None, dbias), None, None


def _norm_second(x: Tensor, g: Tensor, of_dx: Tensor, eps: float, centres: bool) -> tuple[Tensor, Tensor]:
    dx, dg = _dense_like(x), _dense_like(g)
    _kernels.norm_second(_rows(x), _rows(g), _rows(of_dx), eps, centres, _is_deterministic(), _rows(dx), _rows(dg))
    return dx, dg


def _norm_second_gradients(
    ctx: Any, of_dx: Tensor | None, of_dweight: Tensor | None, of_dbias: Tensor | None
) -> _Gradients:
    """`norm_second` has no weight, so it treats each row apart, however the rows are batched or sharded."""
    x, g, weight, bias = ctx.saved_tensors
    wide = torch.promote_types(g.dtype, torch.float32)
    weighted = g if weight is None else g * weight.to(wide)
    dx, dg = norm_second(x, weighted, torch.zeros_like(x) if of_dx is None else of_dx, *ctx.constants)
    dweight = None
    if weight is not None:
        dg, dweight = dg * weight, _undo_broadcast(dg * g, weight.shape)
    if weight is not None and of_dweight is not None:
        # The sum of of_dweight * dweight is that of g times a norm with of_dweight as its weight.
        dx = dx + norm_backward(x, g, of_dweight, None, *ctx.constants)[0]
        dg = dg + norm(x, of_dweight, None, *ctx.constants)
    if bias is not None and of_dbias is not None:
        dg = dg + of_dbias
    return dx, dg, dweight, None, None, None


norm = define(
    "norm(Tensor x, Tensor? weight, Tensor? bias, float eps, bool centres) -> Tensor",
    _kernels.norm,
    lambda x, weight, bias, eps, centres: _dense_like(x),
    _norm_gradients,
    _save_inputs,
)
norm_backward = define(
    "norm_backward(Tensor x, Tensor g, Tensor? weight, Tensor? bias, float eps, bool centres)"
    " -> (Tensor, Tensor, Tensor)",
    _norm_backward,
    _norm_backward_results,
    _norm_second_gradients,
    _save_for_some_gradients,
)
norm_second = define(
    "norm_second(Tensor x, Tensor g, Tensor of_dx, float eps, bool centres) -> (Tensor, Tensor)",
    _norm_second,
    lambda x, g, of_dx, eps, centres: (_dense_like(x), _dense_like(g)),
)


def _trilinear_backward(
    feats: Tensor, points: Tensor, g: Tensor, wants_feats: int, wants_points: int
) -> tuple[Tensor, Tensor]:
    """The flags are integers, since DTensor tells calls apart by those, but not by bools."""
    dfeats, dpoints = _dense_like(feats, wants_feats), _dense_like(points, wants_points)
    _kernels.trilinear_backward(feats, points, g, _if(wants_feats, dfeats), _if(wants_points, dpoints))
    return dfeats, dpoints


def _trilinear_second(
    feats: Tensor, points: Tensor, g: Tensor, of_dfeats: Tensor, of_dpoints: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    results = _dense_like(feats), _dense_like(points), _dense_like(g)
    _kernels.trilinear_second(feats, points, g, of_dfeats, of_dpoints, *results)
    return results


def _trilinear_gradients(ctx: Any, g: Tensor) -> _Gradients:
    feats, points = ctx.saved_tensors
    wanted = ctx.needs_input_grad
    return tuple(map(_if, wanted, run(trilinear_backward, feats, points, g, *map(int, wanted))))


def _trilinear_second_gradients(ctx: Any, *above: Tensor | None) -> _Gradients:
    feats, points, g = ctx.saved_tensors
    given = [
        each if was_made and each is not None else model.new_zeros(()).expand(model.shape)
        for each, was_made, model in zip(above, ctx.constants, (feats, points), strict=True)
    ]
    return *trilinear_second(feats, points, g, *given), None, None


trilinear = define(
    "trilinear(Tensor feats, Tensor points) -> Tensor",
    _kernels.trilinear,
    lambda feats, points: feats.new_empty(feats.shape[0], feats.shape[2]),
    _trilinear_gradients,
    _save_inputs,
)
trilinear_backward = define(
    "trilinear_backward(Tensor feats, Tensor points, Tensor g, SymInt wants_feats, SymInt wants_points)"
    " -> (Tensor, Tensor)",
    _trilinear_backward,
    lambda feats, points, g, wants_feats, wants_points: (
        _dense_like(feats, wants_feats),
        _dense_like(points, wants_points),
    ),
    _trilinear_second_gradients,
    _save_for_some_gradients,
)
trilinear_second = define(
    "trilinear_second(Tensor feats, Tensor points, Tensor g, Tensor of_dfeats, Tensor of_dpoints)"
    " -> (Tensor, Tensor, Tensor)",
    _trilinear_second,
    lambda feats, points, g, of_dfeats, of_dpoints: tuple(map(_dense_like, (feats, points, g))),
)


# `mode` comes last and has a default, so that programs which were exported without it still run. PyTorch's dispatcher
# leaves out an argument that has its default.
def _grid_sample(x: Tensor, points: Tensor, padding: int, align_corners: bool, mode: int = 0) -> Tensor:
    return _kernels.grid_sample(x, points, padding, align_corners, mode)


def _grid_sample_backward(
    x: Tensor, points: Tensor, g: Tensor, padding: int, aligned: bool, wants_x: bool, wants_points: bool, mode: int = 0
) -> tuple[Tensor, Tensor]:
    dx, dpoints = _sampling_gradients_like(x, points, wants_x, wants_points)
    _kernels.grid_sample_backward(
        x, points, g, padding, aligned, mode, _is_deterministic(), _if(wants_x, dx), _if(wants_points, dpoints)
    )
    return dx, dpoints


def _grid_sample_second(
    x: Tensor, points: Tensor, g: Tensor, of_dx: Tensor | None, of_dpoints: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    dx, dpoints, dg = _grid_sample_second_results(x, points, g, of_dx, of_dpoints)
    padding, align_corners, mode = options
    dx_if_moved = _if(of_dpoints is not None, dx)
    _kernels.grid_sample_second(
        x, points, g, of_dx, of_dpoints, padding, align_corners, mode, _is_deterministic(), dx_if_moved, dpoints, dg
    )
    return dx, dpoints, dg


def _sampling_gradients_like(x: Tensor, points: Tensor, wants_x: bool, wants_points: bool) -> tuple[Tensor, Tensor]:
    """The volume's gradient lies in memory as the volume does."""
    return torch.empty_like(x) if wants_x else x.new_empty(0), _dense_like(points, wants_points)


def _grid_sample_second_results(
    x: Tensor, points: Tensor, g: Tensor, of_dx: Tensor | None, of_dpoints: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the first gradients, only that of the points depends on the volume."""
    return *_sampling_gradients_like(x, points, of_dpoints is not None, True), _dense_like(g)


def _grid_sample_gradients(ctx: Any, g: Tensor) -> _Gradients:
    (x, points), (padding, align_corners, *mode) = ctx.saved_tensors, ctx.constants
    wanted = ctx.needs_input_grad[:2]
    gradients = run(grid_sample_backward, x, points, g, padding, align_corners, *wanted, *mode)
    return *map(_if, wanted, gradients), *[None] * len(ctx.constants)


def _grid_sample_second_gradients(ctx: Any, of_dx: Tensor | None, of_dpoints: Tensor | None) -> _Gradients:
    padding, align_corners, has_dx, has_dpoints, *mode = ctx.constants
    of_dx, of_dpoints = _if(has_dx, of_dx), _if(has_dpoints, of_dpoints)
    dx, dpoints, dg = grid_sample_second(*ctx.saved_tensors, of_dx, of_dpoints, padding, align_corners, *(mode or [0]))
    return _if(of_dpoints is not None, dx), dpoints, dg, *[None] * len(ctx.constants)


grid_sample = define(
    "grid_sample(Tensor x, Tensor points, SymInt padding, bool align_corners, SymInt mode=0) -> Tensor",
    _grid_sample,
    lambda x, points, *options: x.new_empty(*x.shape[:2], points.shape[1]),
    _grid_sample_gradients,
    _save_inputs,
)
grid_sample_backward = define(
    "grid_sample_backward(Tensor x, Tensor points, Tensor g, SymInt padding, bool align_corners,"
    " bool wants_x, bool wants_points, SymInt mode=0) -> (Tensor, Tensor)",
    _grid_sample_backward,
    lambda x, points, g, padding, align_corners, *rest: _sampling_gradients_like(x, points, *rest[:2]),
    _grid_sample_second_gradients,
    _save_for_some_gradients,
)
grid_sample_second = define(
    "grid_sample_second(Tensor x, Tensor points, Tensor g, Tensor? of_dx, Tensor? of_dpoints, SymInt padding,"
    " bool align_corners, SymInt mode) -> (Tensor, Tensor, Tensor)",
    _grid_sample_second,
    _grid_sample_second_results,
)
