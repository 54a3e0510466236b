"""What the native module needs to know of PyTorch. It imports this when it first meets a tensor.

The functions serve `tegula` and loaded kernels, which PyTorch's dispatcher never sees, when a tensor is not plain.
"""

from collections.abc import Iterable

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch.autograd import forward_ad

from . import _native
from ._exchange import DTYPE_NAMES

# The dispatch keys that a thread has when nothing watches it. Every mode, tracer and transform adds another.
_ORDINARY_KEYS = DispatchKeySet(DispatchKey.BackendSelect).add(DispatchKey.ADInplaceOrView)
_ADVICE = "use tegula.torch, or load the kernel with differentiable=True"


def refuse_tangents(*arguments: object) -> None:
    if forward_ad._current_level < 0:
        return
    if any(isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None for x in arguments):
        raise forward_mode_refusal()


def forward_mode_refusal() -> NotImplementedError:
    return NotImplementedError("Tegula does not support forward-mode differentiation; use reverse mode, as jacrev does")


def refuse_unseen_work(x: Tensor) -> None:
    """Refuses where going round the dispatcher would lose the kernel from a graph, or a tangent from a result."""
    # It takes long to import, and most programs never come here.
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    if torch.jit.is_tracing() or get_proxy_mode() is not None:  # type: ignore[attr-defined]
        raise _native.Error(f"PyTorch is tracing a graph, which would lack this kernel; {_ADVICE}")
    refuse_tangents(x)


def concerns_pytorch(arguments: Iterable[object]) -> bool:
    """Whether autograd, a tracer, a mode or a subclass needs to see a kernel's call."""
    items = [item for value in arguments for item in (value if isinstance(value, list | tuple) else [value])]
    tensors = [item for item in items if isinstance(item, Tensor)]
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return True
    return bool(tensors) and not are_plain(tensors)


def are_plain(tensors: Iterable[Tensor]) -> bool:
    return _native.is_thread_plain() and all(type(x) in (Tensor, torch.nn.Parameter) and not x.is_meta for x in tensors)


def holds_its_values(x: Tensor) -> bool:
    """False for a tensor that must be copied first. One that has no dense memory of its own is refused."""
    if problem := _problem_with(x):
        raise _native.Error(f"a kernel needs a dense tensor with memory of its own, but this one {problem}")
    return not x.is_neg()


def _problem_with(x: Tensor) -> str | None:
    if type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return f"is a {type(x).__name__}, which may stand for other tensors or for none; {_ADVICE}"
    if torch.func.debug_unwrap(x, recurse=False) is not x:
        return f"is wrapped by a transform such as vmap, grad or functionalize; {_ADVICE}"
    if x.is_nested or x.is_quantized:
        return "is nested" if x.is_nested else "is quantized"
    if x.layout is not torch.strided:
        return f"has the layout {x.layout}"
    if not x.is_cpu and not x.is_cuda:
        return f"is on the device {x.device}"
    if x.numel() > 0 and x.data_ptr() in (0, x.storage_offset() * x.element_size()):
        return "has none: its storage has been freed, as FSDP does between uses, or it is a zero that was never stored"
    return None


def usable_copy(x: Tensor) -> Tensor:
    return x.detach().clone()


def copy_back(original: Tensor, copy: Tensor) -> None:
    original.detach().copy_(copy)


_native.use_torch(torch, [getattr(torch, name) for name in DTYPE_NAMES], _ORDINARY_KEYS.raw_repr())
