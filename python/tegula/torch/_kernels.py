"""Calls of an author's kernel that PyTorch needs to see.

All kernels share one operator, `tegula::launch`, which is told which tensors are written. Its first argument is JSON
that names the kernel, holds the constants, and says which of the other arguments each parameter takes.
"""

from __future__ import annotations

import functools
import json
from typing import Any

import torch
from torch import Tensor

from .. import _native, _tensors
from .._calls import Guard, Launchable
from .._exchange import DTYPE_NAMES
from .._report import Report
from .._slots import Slot, by_slot, is_list_of_tensors, with_slots
from ..language._captures import still_hold
from . import _constants
from ._backward import record_call
from ._derived import Derivative, Model
from ._registration import _LIBRARY

_STALE = "traced; pass what changes as an argument, or call torch.compiler.reset()"


class Call:
    def __init__(self, kernel: Launchable, arguments: dict[str, Any], simulates: bool = False) -> None:
        self.kernel, self.simulates, self.is_recorded = kernel, simulates, False
        self.arguments = {name: self._settled(name, value) for name, value in arguments.items()}
        self.tensors = {slot: value for slot, value in by_slot(self.arguments).items() if isinstance(value, Tensor)}
        self._variant = kernel._variant({name: _example(value) for name, value in self.arguments.items()})
        self._is_plain = _tensors.are_plain(self.tensors.values())

    def _settled(self, name: str, value: Any) -> Any:
        """Reading a symbolic constant makes the graph specialise on it."""
        if isinstance(value, torch.SymInt | torch.SymFloat) and self.kernel._stays_symbolic(name):
            return value
        return _constants.specialised(value)

    @functools.cached_property
    def effects(self) -> tuple[list[Slot], list[Slot]]:
        """The tensors that the kernel writes, and those that it reads."""
        taken = {name: self.arguments[name] for name in self._variant.names}
        values = taken.values() if self._is_plain else map(_example, taken.values())
        slots = list(by_slot(taken))
        written, read = self._variant.kernel._effects(*values)
        return [slots[i] for i in written if slots[i] in self.tensors], [slots[i] for i in read]

    def derivative(self, models: dict[Slot, Model], may_tune: bool = True) -> tuple[Derivative, list[Slot]]:
        """Also gives the arguments that the kernel loads from."""
        variant = self._variant
        arguments = [_example(value) for value in variant.values(self.arguments)]
        forward = variant.kernel._forward_call(*arguments)
        may_save = forward.has_loops
        if may_save and variant.kernel._is_tuned:
            # The kernel that saves must be the tuner's choice, and a graph does not know that until it runs.
            may_save = may_tune and self._is_plain and not self.simulates
            if may_save:
                with torch.no_grad():
                    forward = variant.kernel._candidate(variant.kernel._winner(*arguments))._forward_call(*arguments)
        device = next(iter(models.values())).device
        # A graph may be traced for a GPU on a machine that has none.
        if device.type == "cuda" and torch.cuda.is_available():
            forward.plan_for_gpu(device.index)
        loaded = forward.loaded
        taken = by_slot({name: self.arguments[name] for name in variant.names})
        values = {slot: None if slot in models else value for slot, value in taken.items()}
        derivative = Derivative(self.kernel, forward, variant.guards, values, models, may_save)
        return derivative, [slot for i, slot in enumerate(taken) if i in loaded]

    def explain_backward(self, **options: str) -> str:
        written, read = self.effects
        floats = [slot for slot, x in self.tensors.items() if x.is_floating_point()]
        wanted = [slot for slot in floats if self.tensors[slot].requires_grad]
        cotangents = {slot: torch.empty_like(self.tensors[slot]) for slot in floats if slot in written}
        derivative, _ = self.derivative({slot: Model.of(x) for slot, x in self.tensors.items()}, may_tune=False)
        if options["target"]:
            derivative.forward.plan_for_target(options["target"])
        reports: list[Any] = []

        def explain(step: Launchable, arguments: list[Any]) -> None:
            if step.name.endswith("_backward"):
                reports.append(step.explain(*arguments, **options))  # type: ignore[arg-type]

        with torch.no_grad():
            inputs = [slot for slot in floats if slot in read and slot not in written]
            derivative.run(self.tensors, {}, cotangents, wanted or inputs, explain)
        if not reports:
            raise _native.Error(f"nothing that {self.kernel.name} writes depends on a tensor that needs a gradient")
        return Report._joined(reports, options["format"])

    def run(self) -> None:
        _tensors.refuse_tangents(*self.tensors.values())
        if not self._is_plain and any(
            torch.func.debug_unwrap(x, recurse=False) is not x for x in self.tensors.values()
        ):
            raise _native.Error(
                f"{self.kernel.name} cannot run under torch.func's transforms; give its grid an axis for the batch, "
                "and use torch.autograd.grad"
            )
        if torch.is_grad_enabled() and any(x.requires_grad for x in self.tensors.values()):
            self.is_recorded = True
            record_call(self)
        else:
            self.launch(self.tensors)

    def launch(self, tensors: dict[Slot, Tensor]) -> None:
        """With no regard for gradients."""
        if self._is_plain or self.simulates:
            run = self._variant.kernel.simulate if self.simulates else self._variant.kernel
            return run(*self._variant.values(with_slots(self.arguments, tensors)))
        lists: dict[str, list[Any]] = {"written": [], "read": [], "integers": [], "floats": []}

        def described(slot: Slot, value: Any) -> Any:
            if slot in tensors:
                kind, value = "written" if slot in self.effects[0] else "read", tensors[slot]
            elif is_list_of_tensors(value):
                return ["list", [described((slot[0], place), item) for place, item in enumerate(value)]]
            elif isinstance(value, torch.SymFloat):
                # An operator's schema has no symbolic floats, but a graph does keep one that multiplies a tensor.
                lists["read"].append(torch.ones((), dtype=torch.float64, device="cpu") * value)
                return ["held", len(lists["read"]) - 1]
            elif slot[0] in self._variant.names and (kind := _kind_of_number(value)):
                pass
            else:
                return ["constant", _constants.encoded(value)]
            lists[kind].append(value)
            return [kind, len(lists[kind]) - 1]

        arguments = {
            name: described((name, None), self.arguments[name]) for name in self.kernel.__signature__.parameters
        }
        call = json.dumps([_constants.key_of(self.kernel), arguments])
        if self.is_recorded or self.kernel._is_derived:
            _traced_with[call] = self._variant.guards
        torch.ops.tegula.launch(call, *lists.values())


def _kind_of_number(value: object) -> str:
    if isinstance(value, torch.SymInt) or (type(value) is int and value < 2**63):
        return "integers"
    return "floats" if isinstance(value, float) else ""


def _example(value: Any) -> Any:
    """An argument with plain numbers for symbolic ones. They serve only to trace, so the graph gets no guard."""
    if isinstance(value, torch.SymFloat):
        return 1.0
    if isinstance(value, torch.SymInt):
        # A size that depends on data has no example.
        return value.node.hint if value.node.has_hint() else 64
    if is_list_of_tensors(value):
        return [_example(item) for item in value]
    if not isinstance(value, Tensor) or _tensors.are_plain([value]):
        return value
    dtype = str(value.dtype).removeprefix("torch.")
    if dtype not in DTYPE_NAMES or value.layout is not torch.strided or value.is_nested:
        raise _native.Error(f"a kernel takes dense tensors of real numbers, not a {value.layout} one of {dtype}")
    return _native.MetaArray(DTYPE_NAMES.index(dtype), [*map(_example, value.shape)], [*map(_example, value.stride())])


@functools.cache
def _parsed(call: str) -> tuple[Launchable, dict[str, Any]]:
    key, arguments = json.loads(call)
    constants = {
        name: ["constant", _constants.decoded(x)] for name, (kind, x) in arguments.items() if kind == "constant"
    }
    return _constants.object_for(key), arguments | constants


# The calls and shapes at which a kernel has been seen to write only what its graph expects, with what it captured then.
_checked: dict[tuple[Any, ...], list[Guard]] = {}
# For each call that has a gradient: the captured values when it was last traced, which that gradient froze.
_traced_with: dict[str, list[Guard]] = {}


def _launch(call: str, written: list[Tensor], read: list[Tensor], integers: list[int], floats: list[float]) -> None:
    kernel, described = _parsed(call)
    lists: dict[str, list[Any]] = {"written": written, "read": read, "integers": integers, "floats": floats}

    def value_of(kind: str, what: Any) -> Any:
        if kind == "list":
            return [value_of(*item) for item in what]
        if kind == "held":
            return read[what].item()
        return what if kind == "constant" else lists[kind][what]

    arguments = {name: value_of(*description) for name, description in described.items()}
    parameters = kernel.__signature__.parameters.values()
    positional = tuple(arguments.pop(each.name) for each in parameters if each.kind is not each.KEYWORD_ONLY)
    shapes = (call, *(x.shape for x in read), *(x.shape for x in written))
    if shapes not in _checked or not still_hold(_checked[shapes]):
        if not still_hold(_traced_with.get(call, [])):
            raise _native.Error(f"a value that {kernel.name} captures has changed since its gradient was {_STALE}")
        bound = Call(kernel, kernel._bind(positional, arguments))
        _check_writes(bound, written)
        _checked[shapes] = bound._variant.guards
    # This is below autograd and every mode, so there is nobody left to tell.
    with torch.no_grad():
        if not kernel._repeats.run(positional, arguments):
            kernel._run_directly(positional, arguments, kernel._bind(positional, arguments))


def _check_writes(call: Call, expected: list[Tensor]) -> None:
    addresses = {x.data_ptr() for x in expected}
    if unexpected := [slot[0] for slot in call.effects[0] if call.tensors[slot].data_ptr() not in addresses]:
        raise _native.Error(
            f"{call.kernel.name} writes {unexpected[0]} with these sizes and captured values, but did not when it was "
            f"{_STALE}; if sizes decide it, compile with dynamic=False"
        )


_LIBRARY.define(
    "launch(str call, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] floats) -> ()",
    tags=(torch.Tag.pt2_compliant_tag,),
)
for _device in ("CPU", "CUDA"):
    _LIBRARY.impl("launch", _launch, _device)
torch.library.register_fake("tegula::launch", lambda *arguments: None, lib=_LIBRARY)
