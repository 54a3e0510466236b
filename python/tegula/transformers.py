"""Importing this lets Hugging Face's models take `attn_implementation="tegula"`."""

from typing import Any

import torch
from torch import Tensor

from .torch import attention

try:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import causal_mask_function, sdpa_mask
except ImportError as error:
    raise ImportError(
        "tegula.transformers needs the package transformers: pip install 'tegula[transformers]'"
    ) from error

__all__: list[str] = []

# An attribute of a mask that hides only the padding and the future. A model that derives another mask from it loses the
# attribute, and so gets what it asked for.
_ONLY_PADS = "_tegula_only_pads"
_UNSUPPORTED = {"softcap": "soft-capping", "s_aux": "attention sinks"}


def _mask(*positional: Any, **named: Any) -> Tensor | None:
    """The mask that "sdpa" gets: bools (B,1,L,S), or None where a plain or a causal call will do."""
    mask: Tensor | None = sdpa_mask(*positional, **named)
    if mask is not None and not torch.compiler.is_compiling() and _is_causal_up_to_the_last_key(**named):
        setattr(mask, _ONLY_PADS, True)
    return mask


def _is_causal_up_to_the_last_key(
    mask_function: object = None,
    allow_is_causal_skip: bool = False,
    q_length: int | None = None,
    q_offset: int | Tensor = 0,
    kv_length: int = 0,
    kv_offset: int = 0,
    **others: object,
) -> bool:
    # A static cache keeps its offset on the device, and has unused keys after the last query.
    if mask_function is not causal_mask_function or not allow_is_causal_skip or isinstance(q_offset, Tensor):
        return False
    return q_length is not None and q_offset + q_length == kv_offset + kv_length


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    for name, meaning in _UNSUPPORTED.items():
        if options.get(name) is not None:
            raise NotImplementedError(f'attn_implementation="tegula" does not support {meaning}, which this model uses')
    mask, causal, from_bottom_right = attention_mask, False, False
    if mask is None:
        # A lone query comes after all that is in the cache. Several get no mask only if the cache was empty.
        if query.shape[2] > 1:
            causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    elif getattr(mask, _ONLY_PADS, False):
        # The last query sees every key that is not padding. With just its row, the kernels skip the future unread.
        mask, causal, from_bottom_right = mask[:, :, -1:], True, True
    if position_bias is not None:
        mask = _with_bias(mask, position_bias)
    result = attention(
        query, key, value, mask, dropout, causal, scaling, enable_gqa=True, from_bottom_right=from_bottom_right
    )
    return result.transpose(1, 2).contiguous(), None


def _with_bias(mask: Tensor | None, bias: Tensor) -> Tensor:
    if mask is None:
        return bias
    return bias + mask if mask.is_floating_point() else torch.where(mask, bias, -torch.inf)


AttentionInterface.register("tegula", _attention)
AttentionMaskInterface.register("tegula", _mask)
