"""Brings the arguments of `scaled_dot_product_attention` into the form that attention's operators take."""

from typing import Any, Literal, overload

import torch
from torch import Tensor

from .._native import Error
from . import _autocast
from ._operators import functions


@overload
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = ...,
    dropout_p: float = ...,
    is_causal: bool = ...,
    scale: float | None = ...,
    enable_gqa: bool = ...,
    *,
    from_bottom_right: bool = ...,
    query_starts: Tensor | None = ...,
    key_starts: Tensor | None = ...,
    return_lse: Literal[False] = ...,
) -> Tensor: ...
@overload
def attention(
    query: Tensor, key: Tensor, value: Tensor, *others: Any, return_lse: Literal[True], **named: Any
) -> tuple[Tensor, Tensor]: ...
def attention(  # type: ignore[misc]
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    from_bottom_right: bool = False,
    query_starts: Tensor | None = None,
    key_starts: Tensor | None = None,
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """As `torch.nn.functional.scaled_dot_product_attention`. A query that sees no key gives 0.

    `from_bottom_right` moves the causal diagonal, so that the last query sees the last key. With `query_starts`, the
    queries are sequences packed end to end, and sequence n is the rows from starts[n] up to starts[n + 1]; `key_starts`
    is the same by default. With `return_lse`, each query's log-sum-exp is a second result.
    """
    q, k, v = _autocast.for_products(query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise Error(f"query, key and value need 2 axes or more, but have {q.ndim}, {k.ndim} and {v.ndim}")
    mask, rank = attn_mask, max(q.ndim, k.ndim, v.ndim)
    if mask is not None and type(mask).__name__ == "CausalBias":
        mask, is_causal, from_bottom_right = None, True, _is_from_bottom_right(mask, q, k)
    if mask is not None and mask.ndim > rank:
        raise Error(f"attn_mask has {mask.ndim} axes, but the scores have only {rank}")
    batches = None
    if q.ndim != 4 or not k.shape[:-2] == v.shape[:-2] == (q.shape[0], k.shape[1] if enable_gqa else q.shape[1]):
        batches, q, k, v = _with_four_axes(q, k, v, enable_gqa)
    if mask is not None:
        mask = _mask_with_four_axes(mask, q.shape[:1] if batches is None else batches)

    is_recorded = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)
    is_plain = mask is None and dropout_p == 0 and not from_bottom_right and query_starts is None and key_starts is None
    if is_plain and not is_recorded and not return_lse:
        return _with_batches(functions().attention(q, k, v, bool(is_causal), scale), batches, rank)
    seeds = _seeds_for(q) if dropout_p > 0 else None
    out, lse, _ = functions().attention_forward(
        q,
        k,
        v,
        mask,
        seeds,
        query_starts,
        key_starts,
        bool(is_causal),
        bool(from_bottom_right),
        scale,
        float(dropout_p),
    )
    out = _with_batches(out, batches, rank)
    return (out, _with_batches(lse, batches, rank - 1)) if return_lse else out


def _is_from_bottom_right(bias: Any, q: Tensor, k: Tensor) -> bool:
    """`torch.nn.attention.bias` makes these stand-ins for a causal mask. Importing that module would import Dynamo."""
    if (bias.seq_len_q, bias.seq_len_kv) != (q.shape[-2], k.shape[-2]):
        raise Error(
            f"attn_mask is for {bias.seq_len_q} queries and {bias.seq_len_kv} keys,"
            f" but there are {q.shape[-2]} and {k.shape[-2]}"
        )
    return bool(bias.variant.name == "LOWER_RIGHT")


def _with_four_axes(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[torch.Size, Tensor, Tensor, Tensor]:
    """The axes before the heads are broadcast and made one. The first result is what they were."""
    rank = max(q.ndim, k.ndim, v.ndim, 4)
    q, k, v = (x[(None,) * (rank - x.ndim)] for x in (q, k, v))
    key_heads = k.shape[-3] if v.shape[-3] == 1 else v.shape[-3]
    heads = key_heads if q.shape[-3] == 1 else q.shape[-3]
    if key_heads not in (1, heads) and not enable_gqa:
        raise Error(f"query has {heads} heads and key has {key_heads}; to share them, pass enable_gqa=True")
    batches = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    q, k, v = (x.expand(*batches, n, -1, -1).flatten(0, -4) for x, n in ((q, heads), (k, key_heads), (v, key_heads)))
    return batches, q, k, v


def _mask_with_four_axes(mask: Tensor, batches: torch.Size) -> Tensor:
    """Its axes of size 1 stay so where they can, so that its gradient is summed along them as it is worked out."""
    if mask.ndim <= 3:
        return mask[(None,) * (4 - mask.ndim)]
    return mask if len(batches) == 1 else mask.expand(*batches, -1, -1, -1).flatten(0, -4)


def _with_batches(x: Tensor, batches: torch.Size | None, rank: int) -> Tensor:
    return x if batches is None else x.view((*batches, *x.shape[1:])[-rank:])


def _seeds_for(q: Tensor) -> Tensor:
    """They are drawn on the device, so each replay of a CUDA graph gets new ones. Each head has its own, so its dropped
    weights stay the same when `vmap` or a DTensor moves it to another place in the batch."""
    return torch.randint_like(q.new_empty(q.shape[:2], dtype=torch.int64), 1 << 62)
