from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Array = TypeVar("_Array")

class Error(RuntimeError): ...

class Kernel:
    @property
    def name(self) -> str: ...
    def __call__(self, *arguments: object, **named: object) -> None: ...
    def simulate(self, *arguments: object, **named: object) -> None: ...
    def explain(
        self, *arguments: object, format: str = "text", target: str = "", after: str = "", **named: object
    ) -> str: ...
    _names: list[str]
    _parameter_count: int
    def _effects(self, *arguments: object) -> tuple[list[int], list[int]]: ...
    _is_tuned: bool
    def _candidate(self, index: int, /) -> Kernel: ...
    def _winner(self, *arguments: object) -> int: ...
    def _forward_call(self, *arguments: object) -> ForwardCall: ...

class Input:
    argument: int
    is_read: bool
    keeps_strides: bool

class Buffer:
    argument: int
    dtype: int
    starts_as_zeros: bool
    starts_as_cotangent: bool
    is_written: bool
    keeps_strides: bool
    has_parts: bool
    is_gradient: bool
    residual: int

class Plan:
    inputs: list[Input]
    buffers: list[Buffer]
    kernels: list[Kernel]
    constant_sizes: list[tuple[int, int]]
    has_fixed_point: bool
    savers: tuple[list[Input], Kernel, Kernel] | None
    formulas: list[list[Any]]

class ForwardCall:
    loaded: set[int]
    has_loops: bool
    def plan(
        self, wanted: list[bool], seeded: list[bool], is_deterministic: bool, is_differentiable: bool, /
    ) -> Plan: ...
    def plan_for_gpu(self, ordinal: int, /) -> None: ...
    def plan_for_target(self, name: str, /) -> None: ...
    def own_axes(self, plan: Plan, /) -> list[list[int]]: ...

class Layout:
    def __init__(self, text: str, /) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def cosize(self) -> int: ...
    def __call__(self, *coordinate: int | tuple[Any, ...]) -> int: ...

class Texels:
    def __init__(self, array: object, filter: int, outside: int, normalised: bool, /) -> None: ...

class MetaArray:
    def __init__(self, dtype: int, shape: Sequence[int], strides: Sequence[int], /) -> None: ...

class Handle:
    kind: str
    number: int
    dtype: int
    shape: list[int]

class Repeats:
    def learn(
        self, keywords: tuple[str, ...], patterns: list[Any], sources: list[Any], guards: list[Any], kernel: Kernel, /
    ) -> None: ...
    def run(self, positional: tuple[Any, ...], named: dict[str, Any], /) -> bool: ...

def record(name: str, file: bytes, line: int, arguments: list[Any], /) -> Any: ...
def make_kernel(
    function: Callable[[list[Any]], None], kinds: list[str], name: str, file: bytes, line: int, /
) -> Kernel: ...
def constant_sizes() -> list[list[int]]: ...
def tuned(candidates: list[tuple[Kernel, dict[int, int]]], progress: Callable[[int, int], None], /) -> Kernel: ...
def is_thread_plain() -> bool: ...
def needs_no_dispatch(*arguments: object) -> bool: ...
def forward_that_saves_with(save: Callable[..., None], /) -> Callable[..., Any]: ...
def use_torch(module: object, dtypes: list[Any], ordinary_keys: int, /) -> None: ...
def prefer_nvrtc_folder(folder: str, /) -> None: ...
def read_cached(key: str, count: int, /) -> list[bytes]: ...
def write_cached(key: str, fields: list[bytes], /) -> None: ...
def host_compiler() -> str: ...
def open_library(path: bytes, /) -> list[Kernel]: ...

class _Forward:
    def add(self, a: _Array, b: _Array, /) -> _Array: ...
    def transpose(self, x: _Array, /) -> _Array: ...
    def trilinear(self, feats: _Array, points: _Array, /) -> _Array: ...
    def softmax(self, x: _Array, /) -> _Array: ...
    def attention(self, q: _Array, k: _Array, v: _Array, causal: bool, scale: float | None, /) -> _Array: ...
    def attention_forward(
        self,
        q: _Array,
        k: _Array,
        v: _Array,
        mask: _Array | None,
        seeds: _Array | None,
        query_starts: _Array | None,
        key_starts: _Array | None,
        causal: bool,
        from_bottom_right: bool,
        scale: float | None,
        dropout: float,
        /,
    ) -> tuple[_Array, _Array, _Array]: ...
    def cross_entropy(
        self, logits: _Array, targets: _Array, ignore_index: int, label_smoothing: float, /
    ) -> tuple[_Array, _Array]: ...
    def _mean_cross_entropy(
        self, logits: _Array, targets: _Array, ignore_index: int, label_smoothing: float, /
    ) -> tuple[_Array, _Array]: ...
    def matmul(self, a: _Array, b: _Array, tf32: bool, /) -> _Array: ...
    def norm(self, x: _Array, weight: _Array | None, bias: _Array | None, eps: float, centres: bool, /) -> _Array: ...
    def cumsum(self, x: _Array, from_the_end: bool, /) -> _Array: ...
    def softmax_of_columns(self, x: _Array, /) -> _Array: ...
    def cumsum_of_columns(self, x: _Array, from_the_end: bool, /) -> _Array: ...
    def grid_sample(self, x: _Array, points: _Array, padding: int, align_corners: bool, mode: int, /) -> _Array: ...

class _Dispatched(_Forward):
    def sum_middle(self, x: _Array, out: _Array, /) -> None: ...
    def attention_backward(self, *arguments: object) -> None: ...
    def cross_entropy_backward(
        self, logits: _Array, targets: _Array, log_sum_exp: _Array, g: _Array, ignore_index: int, smoothing: float, /
    ) -> _Array: ...
    def softmax_backward(self, y: _Array, g: _Array, /) -> _Array: ...
    def softmax_second(
        self, y: _Array, g: _Array, of_dx: _Array, repeatable: bool, dy: _Array, dg: _Array, /
    ) -> None: ...
    def norm_backward(
        self,
        x: _Array,
        g: _Array,
        weight: _Array | None,
        bias: _Array | None,
        eps: float,
        centres: bool,
        dx: _Array,
        dweight: _Array | None,
        dbias: _Array | None,
        /,
    ) -> None: ...
    def norm_second(
        self,
        x: _Array,
        g: _Array,
        of_dx: _Array,
        eps: float,
        centres: bool,
        repeatable: bool,
        dx: _Array,
        dg: _Array,
        /,
    ) -> None: ...
    def trilinear_backward(
        self, feats: _Array, points: _Array, g: _Array, dfeats: _Array | None, dpoints: _Array | None, /
    ) -> None: ...
    def trilinear_second(
        self,
        feats: _Array,
        points: _Array,
        g: _Array,
        of_dfeats: _Array,
        of_dpoints: _Array,
        dfeats: _Array,
        dpoints: _Array,
        dg: _Array,
        /,
    ) -> None: ...
    def grid_sample_backward(
        self,
        x: _Array,
        points: _Array,
        g: _Array,
        padding: int,
        align_corners: bool,
        mode: int,
        repeatable: bool,
        dx: _Array | None,
        dpoints: _Array | None,
        /,
    ) -> None: ...
    def grid_sample_second(
        self,
        x: _Array,
        points: _Array,
        g: _Array,
        of_dx: _Array | None,
        of_dpoints: _Array | None,
        padding: int,
        align_corners: bool,
        mode: int,
        repeatable: bool,
        dx: _Array | None,
        dpoints: _Array,
        dg: _Array,
        /,
    ) -> None: ...

class _Again:
    def add(self, a: object, b: object, /) -> Any: ...
    def trilinear(self, feats: object, points: object, /) -> Any: ...

# The ways to reach an operation, which native/operations.cpp explains.
direct: _Forward
eager: _Forward
again: _Again
dispatched: _Dispatched
