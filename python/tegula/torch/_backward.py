"""Records a kernel's call for autograd, with a derived gradient or with its author's backward function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._native import Error
from .._slots import Slot, with_slots
from ._derived import Derivative, Model, Residuals

if TYPE_CHECKING:
    from .._calls import Launchable
    from ._kernels import Call


class Gradients:
    """A backward function's `grad`. It has an attribute for each of the kernel's tensors."""

    _models: dict[Slot, Model]
    _incoming: dict[Slot, Tensor]

    def __init__(self, kernel: str, models: dict[Slot, Model], incoming: dict[Slot, Tensor]) -> None:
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
        model = self._models[slot]
        return self._incoming[slot] if slot in self._incoming else model.empty(model.dtype, False).zero_()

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


class _Record:
    """What a call leaves for its backward pass, other than tensors."""

    def __init__(self, call: Call, tensors: dict[Slot, Tensor]) -> None:
        self.kernel, self.simulates, (self.written, self.read) = call.kernel, call.simulates, call.effects
        # Autograd wants a view that is changed in place to come first.
        self.slots = [*self.written, *(slot for slot in tensors if slot not in self.written)]
        self.models = {slot: Model.of(x) for slot, x in tensors.items()}
        self.arguments = with_slots(call.arguments, dict.fromkeys(tensors))
        self.derivative: Derivative | None = None
        if self.kernel._backward is None:
            self.derivative, loaded = call.derivative(self.models)
            self.read = self.saved = [slot for slot in loaded if slot in tensors]
        else:
            self.saved = [slot for slot in tensors if slot[0] in self.kernel._saved_names]
        self.overwritten = [slot for slot in self.saved if slot in self.written and slot in self.read]

    def run_forward(self, call: Call, tensors: dict[Slot, Tensor]) -> Residuals:
        residuals = {}
        if self.derivative is not None and self.derivative.may_save:
            wanted = self._touched([slot for slot, x in tensors.items() if x.requires_grad])
            residuals = self.derivative.run_forward(tensors, self.written, wanted, self._launch)
        if not residuals:
            call.launch(tensors)
        return residuals

    def _touched(self, slots: list[Slot]) -> list[Slot]:
        return [slot for slot in slots if slot in self.read or slot in self.written]

    def gradients(
        self, saved: dict[Slot, Tensor], residuals: Residuals, incoming: dict[Slot, Tensor], wanted: list[Slot]
    ) -> Mapping[Slot, Tensor | None]:
        if self.derivative is not None:
            cotangents = {slot: x for slot, x in incoming.items() if x is not None}
            return self.derivative.run(saved, residuals, cotangents, self._touched(wanted), self._launch)
        arguments = with_slots(self.arguments, saved)
        # Autograd may share an incoming gradient. That of a tensor which is updated in place invites the same update.
        own = {slot: x.clone() if slot in self.read else x for slot, x in incoming.items()}
        grad = Gradients(self.kernel.name, self.models, own)
        assert self.kernel._backward is not None
        self.kernel._backward(grad, **{name: arguments[name] for name in self.kernel._saved_names})
        return {slot: grad._result(slot, slot in self.read) for slot in wanted}

    def _launch(self, step: Launchable, arguments: list[Any]) -> None:
        (step.simulate if self.simulates else step)(*arguments)


class _KernelCall(torch.autograd.Function):
    """It takes the tensors in the order of the record's slots, and then copies of those that are overwritten."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        *given, call, record = inputs
        tensors = dict(zip(record.slots, given, strict=False))
        saved = tensors | dict(zip(record.overwritten, given[len(tensors) :], strict=True))
        residuals = record.run_forward(call, tensors)
        ctx.record, ctx.residuals = record, list(residuals)
        ctx.set_materialize_grads(record.derivative is None)
        ctx.mark_dirty(*(tensors[slot] for slot in record.written))
        ctx.save_for_backward(*(saved[slot] for slot in record.saved), *residuals.values())
        return tuple(tensors[slot] for slot in record.written)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        record = ctx.record
        wanted = [slot for slot, is_needed in zip(record.slots, ctx.needs_input_grad, strict=False) if is_needed]
        tensors = iter(ctx.saved_tensors)
        saved = {slot: next(tensors) for slot in record.saved}
        residuals = dict(zip(ctx.residuals, tensors, strict=True))
        gradients = record.gradients(saved, residuals, dict(zip(record.written, incoming, strict=True)), wanted)
        return *map(gradients.get, record.slots), *[None] * (len(record.overwritten) + 2)


def _refuse_unless_recordable(call: Call) -> None:
    name, written = call.kernel.name, call.effects[0]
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
    record = _Record(call, tensors)
    old_values = [_copy_of(tensors[slot]) for slot in record.overwritten]
    _KernelCall.apply(*(tensors[slot] for slot in record.slots), *old_values, call, record)
    for slot in copied:
        # Autograd takes a view for a leaf if it was made before its base needed a gradient, so this makes a new one.
        call.tensors[slot].view_as(tensors[slot]).copy_(tensors[slot])
