"""What a case of the gallery is: inputs, an f64 reference, Tegula's kernel at a few tile sizes, and its peers.

The benchmark runs cases at full size on a GPU. The tests run them at small, ragged sizes, with no peers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

import tegula

Results = Sequence[Tensor]
Work = Callable[[], Results]
Size = TypeVar("Size")
bf16, f16, f32, e4m3 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn


@dataclass
class Case:
    size: str
    reference: Work
    ours: dict[str, Work]
    peers: dict[str, Work]
    # Takes from the results the part that the reference covers.
    sample: Callable[[Results], Results] = lambda results: results
    tolerance: float = 0.01
    # How many calls are timed together. Short ones need more, or the time to start them counts too.
    calls: int = 3

    def error_of(self, results: Results, expected: Results) -> float:
        pairs = zip(self.sample(results), expected, strict=True)
        errors = [(got.double() - wanted).norm() / wanted.norm() for got, wanted in pairs]
        return float(torch.stack(errors).detach().max())


@dataclass
class Stage:
    """Where the cases run, and how large they are. On the CPU, kernels run in the simulator."""

    is_small: bool
    device: str = "cuda"

    def __post_init__(self) -> None:
        torch.manual_seed(0)

    def choose(self, small: Size, full: Size) -> Size:
        return small if self.is_small else full

    def load(self, file: str, name: str) -> Any:
        [path] = Path(__file__).parents[1].glob(f"examples/*/{file}.cpp")
        return getattr(tegula.load(path), name or file)

    def kernel(self, file: str, name: str = "") -> Any:
        kernel = self.load(file, name)
        return kernel.simulate if self.device == "cpu" else kernel

    def noise(self, *shape: int, dtype: torch.dtype = bf16, scale: float = 1) -> Tensor:
        return torch.randn(shape, device=self.device, dtype=f32 if dtype == f32 else bf16).mul_(scale).to(dtype)

    def empty(self, *shape: int, dtype: torch.dtype = bf16) -> Tensor:
        """In the tests it holds NaN, so that a missing store shows."""
        result = torch.empty(shape, device=self.device, dtype=dtype)
        return result.fill_(torch.nan) if self.is_small else result

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self.device)

    def indices(self, values: Tensor | list[int]) -> Tensor:
        return torch.as_tensor(values).to(self.device, torch.int32)


def each(label: str, work: Callable[..., Results], *settings: tuple[int, ...]) -> dict[str, Work]:
    return {f"{label} {' '.join(map(str, setting))}": partial(work, *setting) for setting in settings}
