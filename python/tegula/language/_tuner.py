"""`@tg.tune`: a kernel with constants and launch options that are chosen by timing."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _native
from .._calls import Launchable, Variant
from ._captures import still_hold


class _ProgressBar:
    """It appears only once tuning has taken two seconds."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bar: Any = None

    def __call__(self, done: int, steps: int) -> None:
        from tqdm.auto import tqdm

        if done == 0:
            self._bar = tqdm(desc=f"tuning {self._name}", total=steps, unit="step", delay=2, leave=False)
        self._bar.update(done - self._bar.n)
        if done == steps:
            self._bar.close()


class TunedKernel(Launchable):
    """A kernel under `@tg.tune`. Call it without the parameters that are tuned."""

    def __init__(self, kernel: Launchable, candidates: list[dict[str, Any]]) -> None:
        if not isinstance(kernel, Launchable):
            raise TypeError("@tg.tune goes above @tg.kernel, or takes a kernel that is loaded with differentiable=True")
        parameters = kernel.__signature__.parameters
        # A tuned parameter that a candidate leaves out has its default.
        self._tuned = {name: each.default for name, each in parameters.items() if any(name in c for c in candidates)}
        for name, default in self._tuned.items():
            if default is parameters[name].empty and not all(name in candidate for candidate in candidates):
                raise TypeError(f"{name} has no default, so every candidate must give it")
        signature = kernel.__signature__.replace(
            parameters=[p for p in parameters.values() if p.name not in self._tuned]
        )
        super().__init__(kernel.name, kernel._key.partition("#")[0], signature)
        self.kernel, self.candidates, self.__doc__ = kernel, candidates, kernel.__doc__
        self.__module__ = kernel.__module__
        self._progress = _ProgressBar(kernel.name)
        # By the first candidate's native kernel, which stands for the other constants and for what is captured.
        self._variants: dict[_native.Kernel, Variant] = {}
        if kernel._backward is not None:
            self.backward(kernel._backward)

    def best(self, /, *positional: Any, **named: Any) -> dict[str, Any]:
        """The candidate that this call would run. It tunes if need be, and leaves the arguments as they are."""
        return dict(self.candidates[self._use(positional, named, lambda kernel, values: kernel._winner(*values))])

    def __reduce__(self) -> str:
        return self._key.partition(":")[2].partition("#")[0]

    def _stays_symbolic(self, name: str) -> bool:
        return self.kernel._stays_symbolic(name)

    def _bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if given := self._tuned.keys() & named.keys():
            raise TypeError(f"the tuner chooses {min(given)}; to choose it yourself, call {self.name}.kernel")
        # The tuned parameters get stand-ins, which each candidate replaces.
        return super()._bind(positional, named) | dict.fromkeys(self._tuned, 0)

    def _variant(self, arguments: dict[str, Any]) -> Variant:
        choices = [self._tuned | candidate for candidate in self.candidates]
        lead = self.kernel._candidate(arguments, choices[0])
        known = self._variants.get(lead.kernel)
        if known is not None and still_hold(known.guards):
            return known
        variants = [self.kernel._candidate(arguments, choice) for choice in choices]
        # Candidates capture the same values, unless they differ in more than numbers.
        are_numbers = all(isinstance(value, int | float) for choice in choices for value in choice.values())
        guards = lead.guards if are_numbers else [guard for each in variants for guard in each.guards]
        tuner = _native.tuned([(each.kernel, each.constants) for each in variants], self._progress)
        self._variants[lead.kernel] = Variant(tuner, lead.names, guards)
        return self._variants[lead.kernel]


def tune(
    candidates: Iterable[Mapping[str, Any]] = ({},), /, **values: Iterable[Any]
) -> Callable[[Launchable], TunedKernel]:
    """A decorator that times a kernel's candidates, and runs the fastest: `@tg.tune(m=[64, 128], stages=[3, 4])`.

    Each name is a parameter of the kernel, or else an option of `tg.grid`. Keywords give every combination of their
    values. A list of dictionaries gives just those. With both, each dictionary goes with each combination.

    The first call at a size class (each size's power of two) compiles the candidates in parallel, skips those that are
    refused, and times the rest on copies of what they write. The winner is kept on disk. Where there is no GPU, the
    first candidate that is not refused runs.
    """
    if callable(candidates):
        raise TypeError("tg.tune takes the values to try, as in @tg.tune(m=[64, 128])")
    for name, each in values.items():
        if isinstance(each, str) or not isinstance(each, Iterable):
            raise TypeError(f"tg.tune takes a list of values for {name}, not {each!r}")
    combinations = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    everything = [{**candidate, **combination} for candidate in candidates for combination in combinations]
    if not everything:
        raise ValueError("tg.tune needs at least one candidate")
    return lambda kernel: TunedKernel(kernel, everything)
