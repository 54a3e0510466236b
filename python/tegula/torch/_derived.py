"""Runs the kernels that the compiler derives for a gradient. They are called as any kernel is, so PyTorch can compile
them, and differentiate them again."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._calls import Launchable, Variant
from .._exchange import DTYPE_NAMES
from .._slots import Slot, name_of


@dataclasses.dataclass(frozen=True)
class Model:
    """What is kept of a tensor whose values are not needed."""

    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(x: Tensor) -> Model:
        return Model(x.shape, x.stride(), x.dtype, x.device)

    def empty(self, dtype: torch.dtype, keeps_strides: bool, first_axes: Sequence[int] = ()) -> Tensor:
        if keeps_strides:
            return torch.empty_strided(self.shape, self.strides, dtype=dtype, device=self.device)
        return torch.empty((*first_axes, *self.shape), dtype=dtype, device=self.device)


class _Step(Launchable):
    """One of a plan's kernels."""

    def __init__(self, kernel: _native.Kernel, key: str, labels: list[str]) -> None:
        names = tuple(f"argument_{number + 1}" for number in range(len(labels)))
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        super().__init__(kernel.name, key, inspect.Signature(parameters))
        self._only_variant, self._labels = Variant(kernel, names), labels

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        return self._only_variant

    def _stays_symbolic(self, name: str) -> bool:
        return True

    def _argument_names(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[str]:
        return self._labels


class _Steps:
    """A plan, as Python objects."""

    def __init__(self, kernel: Launchable, plan: _native.Plan, slots: Sequence[Slot]) -> None:
        self.inputs, self.buffers, self.constant_sizes = plan.inputs, plan.buffers, plan.constant_sizes
        names = [name_of(slot) for slot in slots]
        labels = [names[each.argument] for each in self.inputs]
        labels += [f"grad.{names[each.argument]}" if each.argument >= 0 else "the bounds" for each in self.buffers]
        self.kernels = [_Step(each, f"{kernel._key}, {each.name}", labels) for each in plan.kernels]


@dataclasses.dataclass
class Derivative:
    """The gradient of one call."""

    kernel: Launchable
    forward: _native.ForwardCall
    # The arguments that the compiler numbers, in its order. The tensors among them have models, and no values.
    values: dict[Slot, Any]
    models: dict[Slot, Model]

    def run(
        self,
        saved: Mapping[Slot, Tensor],
        cotangents: Mapping[Slot, Tensor],
        wanted: Sequence[Slot],
        launch: Callable[[Launchable, list[Any]], object],
    ) -> dict[Slot, Tensor]:
        slots = list(self.values)
        flags = [slot in wanted for slot in slots], [slot in cotangents for slot in slots]
        plan = self.forward.plan(*flags, torch.are_deterministic_algorithms_enabled())
        if plan not in self.kernel._derived:
            self.kernel._derived[plan] = _Steps(self.kernel, plan, slots)
        steps = self.kernel._derived[plan]
        for argument, axis in steps.constant_sizes:
            # Reading a symbolic size makes the graph specialise on it, as the plan has.
            if model := self.models.get(slots[argument]):
                int(model.shape[axis])

        inputs = [self._input(slots[each.argument], each, saved) for each in steps.inputs]
        parts = self.forward.parts_for(plan)
        buffers = [self._buffer(slots[each.argument], each, cotangents, parts) for each in steps.buffers]
        if plan.has_fixed_point and torch.is_grad_enabled():
            raise _native.Error(
                f"{self.kernel.name}'s gradient is summed by atomics, and their deterministic form has no derivative; "
                "leave out create_graph=True, or call torch.use_deterministic_algorithms(False)"
            )
        for step in steps.kernels:
            # The kernels before the last only prepare for it.
            with torch.set_grad_enabled(torch.is_grad_enabled() and step is steps.kernels[-1]):
                launch(step, [*inputs, *buffers])
        return {
            slots[each.argument]: (x.sum(0) if each.has_parts else x).to(self.models[slots[each.argument]].dtype)
            for each, x in zip(steps.buffers, buffers, strict=True)
            if each.is_gradient
        }

    def _input(self, slot: Slot, needs: _native.Input, saved: Mapping[Slot, Tensor]) -> Any:
        if (model := self.models.get(slot)) is None:
            return self.values[slot]
        if needs.is_read:
            return _with_strides(saved[slot], model) if needs.keeps_strides else saved[slot]
        if needs.keeps_strides:
            return model.empty(model.dtype, True)
        return torch.empty((), dtype=model.dtype, device=model.device).expand(model.shape)

    def _buffer(self, slot: Slot, buffer: _native.Buffer, cotangents: Mapping[Slot, Tensor], parts: int) -> Tensor:
        dtype = getattr(torch, DTYPE_NAMES[buffer.dtype])
        if buffer.argument < 0:
            return torch.zeros(buffer.length, dtype=dtype, device=next(iter(self.models.values())).device)
        model = self.models[slot]
        if not buffer.is_written:
            return _with_strides(cotangents[slot], model) if buffer.keeps_strides else cotangents[slot]
        x = model.empty(dtype, buffer.keeps_strides, [parts] if buffer.has_parts else [])
        return x.copy_(cotangents[slot]) if buffer.starts_as_cotangent else x.zero_() if buffer.starts_as_zeros else x


def _with_strides(x: Tensor, model: Model) -> Tensor:
    return x if x.stride() == tuple(model.strides) else model.empty(x.dtype, True).copy_(x)
