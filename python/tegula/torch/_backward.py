"""Records a kernel's call for autograd, with the backward function that its author has attached."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._native import Error

if TYPE_CHECKING:
    from ._kernels import Call, Slot


class Gradients:
    """A backward function's `grad`. It has an attribute for each of the kernel's tensors."""

    def __init__(self, kernel: str, models: dict[Slot, Any], incoming: dict[Slot, Tensor]) -> None:
        vars(self).update(_kernel=kernel, _models=models, _incoming=incoming, _assigned=set())

    def _slots_of(self, name: str) -> list[Slot]:
        if slots := [slot for slot in self._models if slot[0] == name]:
            return sorted(slots, key=lambda slot: slot[1] or 0)
        raise AttributeError(f"{self._kernel} was given no tensor named {name}")

    def __getattr__(self, name: str) -> Any:
        values = [self._first_value(slot) for slot in self._slots_of(name)]
        vars(self)[name] = values[0] if (name, None) in self._models else values
        return vars(self)[name]

    def __setattr__(self, name: str, value: object) -> None:
        self._slots_of(name)
        self._assigned.add(name)
        vars(self)[name] = value

    def _first_value(self, slot: Slot) -> Tensor:
        shape, dtype, device = self._models[slot]
        return self._incoming[slot] if slot in self._incoming else torch.zeros(shape, dtype=dtype, device=device)

    def _result(self, slot: Slot, is_read: bool) -> Tensor | None:
        """For a written tensor, it is the gradient of what that held before the call."""
        name, place = slot
        if name in self._assigned or (name in vars(self) and slot not in self._incoming):
            value = vars(self)[name]
            result: Tensor | None = value if place is None or value is None else value[place]
            return result
        if is_read:
            what = f"what {name} held before the call" if slot in self._incoming else name
            raise Error(
                f"{self._kernel}'s backward function gives no gradient for {what}; assign one, or None, to grad.{name}"
            )
        # A view's base needs zeros where the view was overwritten.
        return torch.zeros_like(self._incoming[slot]) if slot in self._incoming else None


class _KernelCall(torch.autograd.Function):
    """Its tensors come first, and of those the written ones, as autograd wants for a view that is changed in place."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        *given, call, slots, overwritten = inputs
        tensors = dict(zip(slots, given, strict=False))
        saved = tensors | dict(zip(overwritten, given[len(slots) :], strict=True))
        call.launch(tensors)
        written, ctx.read = call.effects
        ctx.kernel, ctx.written = call.kernel, written
        ctx.models = {slot: (x.shape, x.dtype, x.device) for slot, x in tensors.items()}
        ctx.arguments = call.with_tensors(dict.fromkeys(slots))
        ctx.saved_slots = [slot for slot in slots if slot[0] in call.kernel._saved_names]
        ctx.mark_dirty(*(tensors[slot] for slot in written))
        ctx.save_for_backward(*(saved[slot] for slot in ctx.saved_slots))
        return tuple(tensors[slot] for slot in written)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        kernel = ctx.kernel
        arguments = {name: list(value) if isinstance(value, list) else value for name, value in ctx.arguments.items()}
        for (name, place), tensor in zip(ctx.saved_slots, ctx.saved_tensors, strict=True):
            if place is None:
                arguments[name] = tensor
            else:
                arguments[name][place] = tensor
        # Autograd may share an incoming gradient. That of a tensor which is updated in place invites the same update.
        own = {slot: x.clone() if slot in ctx.read else x for slot, x in zip(ctx.written, incoming, strict=True)}
        grad = Gradients(kernel.name, ctx.models, own)
        kernel._backward(grad, **{name: arguments[name] for name in kernel._saved_names})
        needed = zip(ctx.models, ctx.needs_input_grad, strict=False)
        results = [grad._result(slot, slot in ctx.read) if is_needed else None for slot, is_needed in needed]
        return *results, *[None] * (len(ctx.needs_input_grad) - len(results))


def _refuse_unless_recordable(call: Call) -> None:
    name, written = call.kernel.name, call.effects[0]
    if call.kernel._backward is None:
        needy = next(slot[0] for slot, x in call.tensors.items() if x.requires_grad)
        raise Error(
            f"{needy} needs a gradient, but {name} has no backward function; attach one with @{name}.backward, or call "
            "it under torch.no_grad()"
        )
    for slot in written:
        x = call.tensors[slot]
        if (base := x if x._base is None else x._base).is_leaf and base.requires_grad:
            raise Error(f"{name} writes {slot[0]}, a leaf that needs a gradient; call it under torch.no_grad()")
        if twins := [other[0] for other, y in call.tensors.items() if y is x and other != slot]:
            raise Error(f"{name} writes a tensor that is both its {slot[0]} and its {twins[0]}; pass a copy for one")


def _copy_of(view: Tensor) -> Tensor:
    """PyTorch 2.11's Inductor drops a `clone` that an operator then writes, and loses the view's offset with it."""
    return torch.where(view.new_ones((), dtype=torch.bool), view, view)


def record_call(call: Call) -> None:
    written, tensors = call.effects[0], dict(call.tensors)
    if not any(tensors[slot].is_floating_point() for slot in written):
        with torch.no_grad():
            return call.launch(tensors)
    _refuse_unless_recordable(call)
    # Autograd lets a function change a view in place only if that is its one result.
    copied = [slot for slot in written if len(written) > 1 and tensors[slot]._base is not None]
    tensors |= {slot: _copy_of(tensors[slot]) for slot in copied}
    slots = [*written, *(slot for slot in tensors if slot not in written)]
    overwritten = [slot for slot in written if slot in call.effects[1] and slot[0] in call.kernel._saved_names]
    old_values = [_copy_of(tensors[slot]) for slot in overwritten]
    _KernelCall.apply(*(tensors[slot] for slot in slots), *old_values, call, slots, overwritten)
    for slot in copied:
        call.tensors[slot].copy_(tensors[slot])
