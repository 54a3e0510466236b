"""Attention's operators. All their tensors have the four axes that the kernels take."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from ._registration import Operator, define, run

_TENSORS = "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? seeds, Tensor? query_starts, Tensor? key_starts"
_OPTIONS = "bool causal, bool from_bottom_right, float? scale, float dropout"
_TENSOR_COUNT = 7


def _forward_results(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the log-sum-exp, and what that lost by rounding. The last is empty unless the mask holds floats."""
    working = torch.promote_types(q.dtype, torch.float32)
    remainder = q.new_empty(q.shape[:3] if _is_added(mask) else 0, dtype=working)
    return q.new_empty(*q.shape[:3], v.shape[3]), q.new_empty(q.shape[:3], dtype=working), remainder


def _is_added(mask: Tensor | None) -> bool:
    return mask is not None and mask.is_floating_point()


def _backward_results(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    dmask = mask.new_empty(mask.shape) if rest[-1] else q.new_empty(0)
    return q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape), dmask


def _backward(*arguments: Any) -> tuple[Tensor, ...]:
    *passed, wants_mask = arguments
    dq, dk, dv, dmask = _backward_results(*arguments)
    repeatable = torch.are_deterministic_algorithms_enabled()
    _native.dispatched.attention_backward(*passed, repeatable, dq, dk, dv, dmask if wants_mask else None)
    return dq, dk, dv, dmask


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    out, log_sum_exp, remainder = output
    ctx.save_for_backward(*inputs[:_TENSOR_COUNT], out, log_sum_exp, remainder if _is_added(inputs[3]) else None)
    ctx.constants = inputs[_TENSOR_COUNT:]
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, g: Tensor | None, of_log_sum_exp: Tensor | None, _: object) -> tuple[Tensor | None, ...]:
    saved, wants_mask = ctx.saved_tensors, ctx.needs_input_grad[3]
    if g is None:
        g = torch.zeros_like(saved[_TENSOR_COUNT])
    dq, dk, dv, dmask = run(attention_backward, *saved, g, of_log_sum_exp, *ctx.constants, int(wants_mask))
    return dq, dk, dv, dmask if wants_mask else None, None, None, None, *[None] * len(ctx.constants)


def _save_plain(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    q, k, v, causal, scale = inputs
    ctx.save_for_backward(q, k, v)
    ctx.constants = causal, False, scale, 0.0


def _plain_gradients(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
    """For a call that was not known to need gradients, as in a graph that was traced without them."""
    tensors = *ctx.saved_tensors, None, None, None, None
    out, log_sum_exp, _ = attention_forward(*tensors, *ctx.constants)
    return *attention_backward(*tensors, out, log_sum_exp, None, g, None, *ctx.constants, 0)[:3], None, None


# The plain call has one result and few arguments, and so costs the host less.
attention: Operator = define(
    "attention(Tensor q, Tensor k, Tensor v, bool causal, float? scale) -> Tensor",
    _native.dispatched.attention,
    lambda q, k, v, causal, scale: q.new_empty(*q.shape[:3], v.shape[3]),
    _plain_gradients,
    _save_plain,
)
attention_forward: Operator = define(
    f"attention_forward({_TENSORS}, {_OPTIONS}) -> (Tensor, Tensor, Tensor)",
    _native.dispatched.attention_forward,
    _forward_results,
    _gradients,
    _save,
)
# `wants_mask` is an integer, since DTensor tells calls apart by those, but not by bools.
attention_backward: Operator = define(
    f"attention_backward({_TENSORS}, Tensor out, Tensor log_sum_exp, Tensor? remainder, Tensor g,"
    f" Tensor? of_log_sum_exp, {_OPTIONS}, SymInt wants_mask) -> (Tensor, Tensor, Tensor, Tensor)",
    _backward,
    _backward_results,
)
