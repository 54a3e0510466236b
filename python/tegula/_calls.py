"""What Python kernels, tuned ones and differentiable C++ ones share: how a call finds its program, and who sees it."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import itertools
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

from . import _native
from ._errors import refuse, shortened
from ._exchange import python_number
from ._report import Report
from ._slots import by_slot, name_of

_Result = TypeVar("_Result")
_Backward = TypeVar("_Backward", bound=Callable[..., None])
# A function that reads a captured value, and the value that it gave.
Guard = tuple[Callable[[], object], object]

# A graph names its kernels by these keys. The later ones of one name are numbered.
by_key: weakref.WeakValueDictionary[str, Launchable] = weakref.WeakValueDictionary()
_numbers: collections.defaultdict[str, itertools.count[int]] = collections.defaultdict(itertools.count)


def unique_key(name: str) -> str:
    number = next(_numbers[name])
    return f"{name}#{number + 1}" if number else name


@dataclasses.dataclass
class Variant:
    """A kernel with its constants settled."""

    kernel: _native.Kernel
    # The parameters whose arguments `kernel` takes.
    names: tuple[str, ...]
    guards: list[Guard] = dataclasses.field(default_factory=list)
    # Integers that take the place of some of those arguments, by position.
    constants: dict[int, int] = dataclasses.field(default_factory=dict)

    def values(self, arguments: Mapping[str, Any]) -> list[Any]:
        return [arguments[name] for name in self.names]


def _asks_dynamo() -> bool:
    """PyTorch is no dependency, so this does not import it."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


# Every call asks, so it goes straight to PyTorch where that has been imported first, as is usual.
is_dynamo_tracing = sys.modules["torch"].compiler.is_dynamo_compiling if "torch" in sys.modules else _asks_dynamo


class Launchable:
    def __init__(self, name: str, key: str, signature: inspect.Signature) -> None:
        self.name = name
        self.__signature__ = signature
        self._key = unique_key(key)
        self._repeats = _native.Repeats()
        self._backward: Callable[..., None] | None = None
        # Whether the compiler wrote it, from what another kernel captured at the time.
        self._is_derived = False
        # The kernels of each plan for a gradient.
        self._derived: dict[_native.Plan, Any] = {}
        by_key[self._key] = self

    def __call__(self, /, *positional: Any, **named: Any) -> None:
        """Runs the kernel where its tensors are. On a GPU it returns as soon as the work is queued."""
        if is_dynamo_tracing():
            from .torch._dynamo import add_to_graph

            return add_to_graph(self, positional, named)
        try:
            if not self._repeats.run(positional, named):
                arguments = self._bind(positional, named)
                if not self._run_for_pytorch(arguments):
                    self._run_directly(positional, named, arguments)
        except Exception as error:
            shortened(error, self.name, self._argument_names(positional, named))
            raise

    def __getitem__(self, grid: object) -> NoReturn:
        raise TypeError(f"call it as {self.name}(...); a kernel states its own grid, with tg.grid")

    def simulate(self, /, *positional: Any, **named: Any) -> None:
        """Runs the GPU's program in the simulator, on tensors that are on the CPU. It checks every access.

        If they need gradients, the kernels that are derived for those run in the simulator too.
        """

        def work(arguments: dict[str, Any]) -> None:
            if not self._run_for_pytorch(arguments, simulates=True):
                variant = self._variant(arguments)
                variant.kernel.simulate(*variant.values(arguments))

        self._with_arguments(positional, named, work)

    def explain(
        self,
        /,
        *positional: Any,
        format: str = "text",
        target: str = "",
        after: str = "",
        backward: bool = False,
        **named: Any,
    ) -> str:
        """Compiles the call, runs nothing, and returns the report.

        `format` is "text", "html", "json", "ir", "cuda" or "ptx". `target` is a chip such as "sm_80". `after` names the
        pass whose IR to show. With `backward`, it is the report of the derived gradient: for the tensors that need
        one, or else for all the floats that the kernel only reads.
        """
        options = {"format": format, "target": target, "after": after}
        if backward:
            from .torch._kernels import Call

            return self._with_arguments(positional, named, lambda given: Call(self, given).explain_backward(**options))
        report: Report = self._use(positional, named, lambda kernel, values: kernel.explain(*values, **options))
        return report._with_names(self._argument_names(positional, named))

    def backward(self, function: _Backward) -> _Backward:
        """A decorator that gives the kernel a backward pass, in place of the derived one.

        The function takes `grad`, and then any of the kernel's parameters, by name. For a tensor `out` that the kernel
        writes, `grad.out` is the incoming gradient. For any other tensor `x`, fill `grad.x`, which starts as zeros, or
        assign to it. A tensor that the kernel reads comes with the values that it had before the call.
        """
        wanted = list(inspect.signature(function).parameters)
        if not wanted or (wanted[0] in self.__signature__.parameters and wanted[0] != "grad"):
            raise TypeError("a backward function takes `grad` first")
        if unknown := [name for name in wanted[1:] if name not in self.__signature__.parameters]:
            raise TypeError(f"{self.name} has no parameter {unknown[0]}, which its backward function takes")
        self._backward, self._saved_names = function, wanted[1:]
        return function

    def __repr__(self) -> str:
        return f"<kernel {self.name}{self.__signature__}>"

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        raise NotImplementedError

    def _candidate(self, arguments: dict[str, Any], choice: Mapping[str, Any]) -> Variant:
        """For the tuner: the variant with these values, of parameters or of launch options."""
        raise TypeError(f"{self.name} is tuned already")

    def _stays_symbolic(self, name: str) -> bool:
        """Whether a graph passes this number at run time, and is not specialised on it."""
        raise NotImplementedError

    def _as_helper(self) -> Callable[..., Any]:
        refuse(f"a kernel cannot launch {self.name}")

    def _bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self.__signature__.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(f"{self.name}({', '.join(self.__signature__.parameters)}): {error}") from None
        bound.apply_defaults()
        return {name: python_number(value) for name, value in bound.arguments.items()}

    def _argument_names(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[str]:
        """In the order of the compiler's numbers. There are none for a call that fails before it gets that far."""
        try:
            arguments = self._bind(positional, named)
            values = {name: arguments[name] for name in self._variant(arguments).names}
        except TypeError:
            return []
        return [name_of(slot) for slot in by_slot(values)]

    def _with_arguments(
        self, positional: tuple[Any, ...], named: dict[str, Any], work: Callable[..., _Result]
    ) -> _Result:
        """Calls `work` with the arguments by name, and shortens the traceback of any error."""
        try:
            return work(self._bind(positional, named))
        except Exception as error:
            shortened(error, self.name, self._argument_names(positional, named))
            raise

    def _use(self, positional: tuple[Any, ...], named: dict[str, Any], action: Callable[[Any, list[Any]], Any]) -> Any:
        def work(arguments: dict[str, Any]) -> Any:
            variant = self._variant(arguments)
            return action(variant.kernel, variant.values(arguments))

        return self._with_arguments(positional, named, work)

    def _run_for_pytorch(self, arguments: dict[str, Any], simulates: bool = False) -> bool:
        """Returns whether PyTorch needs to see the call. If so, it has been made."""
        if "torch" not in sys.modules:
            return False
        from ._tensors import concerns_pytorch

        if not concerns_pytorch(arguments.values()):
            return False
        from .torch._kernels import Call

        Call(self, arguments, simulates).run()
        return True

    def _run_directly(self, positional: tuple[Any, ...], named: dict[str, Any], arguments: dict[str, Any]) -> None:
        variant = self._variant(arguments)
        variant.kernel(*variant.values(arguments))
        self._learn(positional, named, arguments, variant)

    def _learn(
        self, positional: tuple[Any, ...], named: dict[str, Any], arguments: dict[str, Any], variant: Variant
    ) -> None:
        """Lets later calls like this one go straight to the variant."""
        given = dict(zip(self.__signature__.parameters, positional, strict=False)) | named
        # Only Python looks into a list for tensors that need gradients.
        if any(
            isinstance(value, list | tuple) and not all(isinstance(x, int) for x in value)
            for value in variant.values(arguments)
        ):
            return
        if any(isinstance(value, list) for value in given.values()):
            return
        patterns = [(False, type(value)) if name in variant.names else (True, value) for name, value in given.items()]
        sources = [
            (list(given).index(name), None) if name in given else (-1, arguments[name]) for name in variant.names
        ]
        self._repeats.learn(tuple(named), patterns, sources, variant.guards, variant.kernel)
