"""Makes a kernel an operator under `torch.ops.tegula`, which every part of PyTorch handles or refuses.

`torch.library.custom_op` falls short of that: it gives zero tangents in forward mode, fails under `torch.func.grad`,
and imports Dynamo at its first call.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet
from torch.compiler import is_dynamo_compiling

from .. import _native, _tensors

Operator = Callable[..., Any]
# The registrations last only as long as this object does.
_LIBRARY = torch.library.Library("tegula", "FRAGMENT")
# For each operator's name, a function that records a call for autograd. The native module calls it after it has run the
# kernel on plain tensors, where the dispatcher would have nothing else to do, and would double the time.
RECORDERS: dict[str, Operator] = {}
_kernels: dict[Operator, Callable[..., Any]] = {}
_batching_rules: dict[Operator, Callable[..., Any]] = {}


def define(
    schema: str,
    kernel: Callable[..., Any],
    result: Callable[..., Any],
    gradients: Callable[..., Any] | None = None,
    save: Callable[..., None] = lambda ctx, inputs, output: None,
) -> Operator:
    """`result` makes empty results for tracing. `save` keeps what `gradients` needs for the backward pass."""
    name = schema.partition("(")[0]

    def no_gradients(ctx: Any, *above: object) -> None:
        raise NotImplementedError(f"tegula::{name} has no derivative")

    gradients = gradients or no_gradients
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op: Operator = getattr(torch.ops.tegula, name).default
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, device)
    torch.library.register_fake(f"tegula::{name}", _on_one_device(name, result), lib=_LIBRARY)
    torch.library.register_autograd(f"tegula::{name}", gradients, setup_context=save, lib=_LIBRARY)
    for device in ("CPU", "CUDA", "Meta"):
        _serve_autograd(op, kernel, device)
    _serve_subclasses(op)
    _serve_transforms(op, gradients, save)
    RECORDERS[name] = _recorder(name, gradients, save)
    _kernels[op] = kernel
    return op


def run(op: Operator, *arguments: Any) -> Any:
    """For backward passes: calls the operator, or just its kernel if nothing in PyTorch needs to see the call."""
    if not is_dynamo_compiling() and _native.needs_no_dispatch(*arguments):
        return _kernels[op](*arguments)
    return op(*arguments)


def define_batching(op: Any, rule: Callable[..., Any]) -> None:
    """`rule` is as for `torch.library.register_vmap`."""
    torch.library.register_vmap(op, rule, lib=_LIBRARY)
    _batching_rules[op] = rule


def _on_one_device(name: str, result: Callable[..., Any]) -> Callable[..., Any]:
    """One tensor on the device meta is enough to send a call to `result`, which would then return unwritten memory."""

    def checked(*arguments: Any) -> Any:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        if len({x.is_meta for x in tensors}) > 1:
            devices = ", ".join(str(x.device) for x in tensors)
            raise _native.Error(f"{name}: the tensors are on different devices: {devices}")
        return result(*arguments)

    return checked


def _recorder(name: str, gradients: Callable[..., Any], save: Callable[..., None]) -> Operator:
    # The class's name shows in `grad_fn` and in profiles.
    methods = {"forward": staticmethod(_native.forward_that_saves_with(save)), "backward": staticmethod(gradients)}
    function: Any = type(f"tegula_{name}", (torch.autograd.Function,), methods)
    # `Function.apply` would first look for transforms, in Python, and the native module has seen that there are none.
    apply: Operator = super(torch.autograd.Function, function).apply
    return apply


def _intercept(op: Any, key: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces the kernel for a key with a function, which gets the old kernel, the keys and the arguments."""

    def register(function: Callable[..., Any]) -> None:
        usual = torch.library.get_kernel(op, key).call_boxed
        _LIBRARY.impl(op, functools.partial(function, usual), key, with_keyset=True)

    return register


def _is_recorded(arguments: tuple[Any, ...]) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in arguments)


def _serve_autograd(op: Operator, kernel: Callable[..., Any], device: str) -> None:
    """The kernel that `register_autograd` makes would drop tangents without a word."""
    only_autograd = DispatchKeySet(getattr(DispatchKey, device)).add(getattr(DispatchKey, f"Autograd{device}"))

    @_intercept(op, f"Autograd{device}")
    def _(usual: Operator, keys: DispatchKeySet, *arguments: Any) -> Any:
        _tensors.refuse_tangents(*arguments)
        # Compiled graphs and backward passes come here with nothing to record, and are spared two more dispatches.
        if device != "Meta" and keys == only_autograd and not _is_recorded(arguments):
            return kernel(*arguments)
        return usual(keys, *arguments)


def _serve_subclasses(op: Operator) -> None:
    """The dispatcher passes this key on its way to any subclass's `__torch_dispatch__`, even in inference mode."""

    @_intercept(op, "PythonTLSSnapshot")
    def _(usual: Operator, keys: DispatchKeySet, *arguments: Any) -> Any:
        if any(isinstance(x, torch.Tensor) and x.is_nested for x in arguments):
            raise NotImplementedError("Tegula's operations do not take nested tensors")
        # Importing DTensor takes a second or more, so its rules are registered only when one is first met.
        if any(hasattr(x, "placements") for x in arguments):
            from . import _sharding  # noqa: F401
        return usual(keys, *arguments)


def _serve_transforms(op: Any, gradients: Callable[..., Any], save: Callable[..., None]) -> None:
    """`torch.func` differentiates an `autograd.Function` only if it is applied before any transform starts on the call.

    So the function is applied at the key where the transforms start. It calls the operator again once they are done.
    """

    class Differentiated(torch.autograd.Function):
        forward = staticmethod(lambda *arguments: op(*arguments))
        setup_context = staticmethod(save)
        backward = staticmethod(gradients)

        @staticmethod
        def vmap(info: Any, dims: Any, *arguments: Any) -> Any:
            return _batching_rules[op](info, dims, *arguments)

        @staticmethod
        def jvp(ctx: Any, *tangents: object) -> None:
            raise _tensors.forward_mode_refusal()

    @_intercept(op, "FuncTorchDynamicLayerFrontMode")
    def _(usual: Operator, keys: DispatchKeySet, *arguments: Any) -> Any:
        if keys.has(DispatchKey.FuncTorchGradWrapper):
            return Differentiated.apply(*arguments)
        return usual(keys, *arguments)
