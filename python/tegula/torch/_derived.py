"""Runs the kernels that the compiler derives for a gradient. They are called as any kernel is, so PyTorch can compile
them, and differentiate them again."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._calls import Guard, Launchable, Variant
from .._exchange import DTYPE_NAMES
from .._slots import Slot, name_of
from ._formulas import with_symbolic_sizes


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
        if first_axes or 0 in self.strides:
            return torch.empty((*first_axes, *self.shape), dtype=dtype, device=self.device)
        # The kernel's tiles suit the order in which the tensor's axes lie.
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        return torch.empty_permuted(self.shape, order, dtype=dtype, device=self.device)


class _Step(Launchable):
    """One of a plan's kernels."""

    def __init__(self, kernel: _native.Kernel, key: str, labels: list[str], guards: list[Guard]) -> None:
        names = tuple(f"argument_{number + 1}" for number in range(len(labels)))
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        super().__init__(kernel.name, key, inspect.Signature(parameters))
        self._only_variant, self._labels, self._is_derived = Variant(kernel, names, guards), labels, True

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        return self._only_variant

    def _stays_symbolic(self, name: str) -> bool:
        return True

    def _argument_names(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[str]:
        return self._labels


class _Steps:
    """A plan, as Python objects."""

    def __init__(self, kernel: Launchable, plan: _native.Plan, slots: Sequence[Slot], guards: list[Guard]) -> None:
        self.plan, self.inputs, self.buffers = plan, plan.inputs, plan.buffers
        self.constant_sizes, self.formulas = plan.constant_sizes, plan.formulas
        self.residuals = [number for number, each in enumerate(self.buffers) if each.residual >= 0]

        def step(derived: _native.Kernel, inputs: list[_native.Input], buffers: Iterable[_native.Buffer]) -> _Step:
            labels = [name_of(slots[each.argument]) for each in inputs]
            labels += [f"grad.{name_of(slots[x.argument])}" if x.argument >= 0 else "scratch" for x in buffers]
            return _Step(derived, f"{kernel._key}, {derived.name}", labels, guards)

        self.kernels = [step(each, self.inputs, self.buffers) for each in plan.kernels]
        if plan.savers:
            self.saver_inputs, *savers = plan.savers
            buffers = [self.buffers[number] for number in self.residuals]
            self.with_results, self.alone = (step(each, self.saver_inputs, buffers) for each in savers)


Launch = Callable[[Launchable, list[Any]], object]
# What a forward call has saved of its loops, by the compiler's numbers.
Residuals = dict[int, Tensor]


@dataclasses.dataclass
class Derivative:
    """The gradient of one call."""

    kernel: Launchable
    forward: _native.ForwardCall
    guards: list[Guard]
    # The arguments that the compiler numbers, in its order. The tensors among them have models, and no values.
    values: dict[Slot, Any]
    models: dict[Slot, Model]
    # Whether the kernel may have something to save, and is known to be the one that the call runs.
    may_save: bool

    def run_forward(
        self, tensors: Mapping[Slot, Tensor], written: Sequence[Slot], wanted: Sequence[Slot], launch: Launch
    ) -> Residuals:
        """Runs the kernel so that it saves what the gradient needs. If that is nothing, it does not run it."""
        try:
            steps = self._steps(wanted, [slot for slot in written if tensors[slot].is_floating_point()], False)
        except _native.Error:
            return {}  # It is an error only once the gradient is needed.
        if not steps.residuals:
            return {}
        residuals, slots = self._new_residuals(steps), list(self.values)
        inputs = [tensors.get(slots[each.argument], self.values[slots[each.argument]]) for each in steps.saver_inputs]
        launch(steps.with_results, [*inputs, *residuals.values()])
        return residuals

    def run(
        self,
        saved: Mapping[Slot, Tensor],
        residuals: Residuals,
        cotangents: Mapping[Slot, Tensor],
        wanted: Sequence[Slot],
        launch: Launch,
    ) -> dict[Slot, Tensor]:
        steps, slots = self._steps(wanted, cotangents, torch.is_grad_enabled()), list(self.values)
        if steps.plan.has_fixed_point and torch.is_grad_enabled():
            raise _native.Error(
                f"{self.kernel.name}'s gradient is summed by atomics, and their deterministic form has no derivative; "
                "leave out create_graph=True, or call torch.use_deterministic_algorithms(False)"
            )
        if any(steps.buffers[number].residual not in residuals for number in steps.residuals):
            residuals = self._new_residuals(steps)
            inputs = [self._input(slots[each.argument], each, saved) for each in steps.saver_inputs]
            launch(steps.alone, [*inputs, *residuals.values()])
        inputs = [self._input(slots[each.argument], each, saved) for each in steps.inputs]
        buffers = [
            residuals[each.residual] if each.residual >= 0 else self._buffer(each, axes, cotangents)
            for each, axes in zip(steps.buffers, self._own_axes(steps), strict=True)
        ]
        for step in steps.kernels:
            # The kernels before the last only prepare for it.
            with torch.set_grad_enabled(torch.is_grad_enabled() and step is steps.kernels[-1]):
                launch(step, [*inputs, *buffers])
        return {
            slots[each.argument]: (x.sum(0) if each.has_parts else x).to(self.models[slots[each.argument]].dtype)
            for each, x in zip(steps.buffers, buffers, strict=True)
            if each.is_gradient
        }

    def _steps(self, wanted: Container[Slot], seeded: Container[Slot], is_differentiable: bool) -> _Steps:
        slots = list(self.values)
        flags = [slot in wanted for slot in slots], [slot in seeded for slot in slots]
        plan = self.forward.plan(*flags, torch.are_deterministic_algorithms_enabled(), is_differentiable)
        if plan not in self.kernel._derived:
            self.kernel._derived[plan] = _Steps(self.kernel, plan, slots, self.guards)
        steps: _Steps = self.kernel._derived[plan]
        for argument, axis in steps.constant_sizes:
            # Reading a symbolic size makes the graph specialise on it, as the plan has.
            if model := self.models.get(slots[argument]):
                int(model.shape[axis])
        return steps

    def _own_axes(self, steps: _Steps) -> list[list[int]]:
        """For each buffer: its axes before its argument's, which are all of them if it has no argument."""
        shapes = self.forward.own_axes(steps.plan)
        if not any(steps.formulas):
            return shapes
        arguments = [self.models[slot].shape if slot in self.models else x for slot, x in self.values.items()]
        return with_symbolic_sizes(shapes, steps.formulas, arguments)

    def _new_residuals(self, steps: _Steps) -> Residuals:
        shapes = self._own_axes(steps)
        return {steps.buffers[i].residual: self._buffer(steps.buffers[i], shapes[i], {}) for i in steps.residuals}

    def _input(self, slot: Slot, needs: _native.Input, saved: Mapping[Slot, Tensor]) -> Any:
        if (model := self.models.get(slot)) is None:
            return self.values[slot]
        if needs.is_read:
            return _with_strides(saved[slot], model) if needs.keeps_strides else saved[slot]
        if needs.keeps_strides:
            return model.empty(model.dtype, True)
        return torch.empty((), dtype=model.dtype, device=model.device).expand(model.shape)

    def _buffer(self, buffer: _native.Buffer, own_axes: list[int], cotangents: Mapping[Slot, Tensor]) -> Tensor:
        dtype = getattr(torch, DTYPE_NAMES[buffer.dtype])
        if buffer.argument < 0:
            x = torch.empty(own_axes, dtype=dtype, device=next(iter(self.models.values())).device)
            return x.zero_() if buffer.starts_as_zeros else x
        slot = list(self.values)[buffer.argument]
        model = self.models[slot]
        if not buffer.is_written:
            return _with_strides(cotangents[slot], model) if buffer.keeps_strides else cotangents[slot]
        x = model.empty(dtype, buffer.keeps_strides, own_axes)
        return x.copy_(cotangents[slot]) if buffer.starts_as_cotangent else x.zero_() if buffer.starts_as_zeros else x


def _with_strides(x: Tensor, model: Model) -> Tensor:
    return x if x.stride() == tuple(model.strides) else model.empty(x.dtype, True).copy_(x)
