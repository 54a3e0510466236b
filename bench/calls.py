"""What calls cost the host: operations that record gradients, beside PyTorch's; and, if there is a GPU, a later call of
a Python kernel and the very first, beside Triton and torch.add."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from gallery_peers import jit

import tegula.language as tg
import tegula.torch as T


@tg.kernel
def add(x: tg.Tensor, y: tg.Tensor, out: tg.Tensor, block: int = 1024) -> None:
    X, Y, Out = x.tiles(block), y.tiles(block), out.tiles(block)
    i = tg.grid(Out)
    tg.store(Out[i], tg.load(X[i]) + tg.load(Y[i]))


@jit
def triton_add(x: tl.tensor, y: tl.tensor, out: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr) -> None:
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + n, tl.load(x + n, mask=n < size) + tl.load(y + n, mask=n < size), mask=n < size)


def contenders() -> dict[str, Callable[[], object]]:
    x, y, out = (torch.rand(1000, device="cuda") for _ in range(3))
    tuned = tg.tune(block=[256, 1024])(add)
    calls: dict[str, Callable[[], object]] = {
        "tegula": lambda: add(x, y, out),
        "tegula, tuned": lambda: tuned(x, y, out),
        # A Tegula call reads the size and works out the grid, which Triton leaves to its caller.
        "triton": lambda: triton_add[(triton.cdiv(size := out.numel(), 1024),)](x, y, out, size, BLOCK=1024),
        "triton, fixed grid": lambda: triton_add[(1,)](x, y, out, 1000, BLOCK=1024),
        "torch.add": lambda: torch.add(x, y),
        "torch.add, out=": lambda: torch.add(x, y, out=out),
    }

    def check() -> None:
        torch.testing.assert_close(out, x + y)
        out.zero_()

    return calls | {"check": check}


def seconds_of(call: Callable[[], object], count: int) -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def median_seconds(*calls: Callable[[], object]) -> list[float]:
    rounds = [[seconds_of(call, 200) for call in calls] for _ in range(101)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_recorded_calls(device: str) -> None:
    """The tensors are so small that a GPU keeps up with the host."""
    x, w, b = (torch.rand(shape, device=device, requires_grad=True) for shape in ((8, 64), (64,), (64, 64)))
    q = torch.rand(1, 2, 16, 64, device=device, dtype=torch.bfloat16, requires_grad=True)
    above, classes = torch.rand_like(x), torch.arange(8, device=device)
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "softmax": (lambda: T.softmax(x, -1), lambda: torch.softmax(x, -1)),
        "softmax and its gradient": (
            lambda: torch.autograd.grad(T.softmax(x, -1), x, above),
            lambda: torch.autograd.grad(torch.softmax(x, -1), x, above),
        ),
        "add": (lambda: T.add(x, w), lambda: torch.add(x, w)),
        "cumsum": (lambda: T.cumsum(x, -1), lambda: torch.cumsum(x, -1)),
        "layer_norm": (lambda: T.layer_norm(x, (64,), w), lambda: F.layer_norm(x, (64,), w)),
        "rms_norm": (lambda: T.rms_norm(x, (64,), w), lambda: F.rms_norm(x, (64,), w)),
        "matmul": (lambda: T.matmul(x, b), lambda: torch.matmul(x, b)),
        "cross_entropy": (lambda: T.cross_entropy(x, classes), lambda: F.cross_entropy(x, classes)),
        "attention": (lambda: T.attention(q, q, q), lambda: F.scaled_dot_product_attention(q, q, q)),
    }
    for name, pair in pairs.items():
        own, peer = median_seconds(*pair)
        print(f"recorded, {name:24} {1e6 * own:6.2f} us, {own / peer:.2f} times PyTorch's, on {device}")


def first_call(name: str) -> float:
    """In a new process, with empty caches. PyTorch has started CUDA by then."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "TEGULA_CACHE_DIR": f"{folder}/a",
            "TRITON_CACHE_DIR": f"{folder}/b",
            "CUDA_CACHE_PATH": f"{folder}/c",
        }
        return float(subprocess.check_output([sys.executable, __file__, name], env=os.environ | caches))


def main() -> None:
    if not torch.cuda.is_available():
        # Waking PyTorch's threads would be most of its time.
        torch.set_num_threads(1)
        return print_recorded_calls("cpu")
    calls = contenders()
    check = calls.pop("check")
    if sys.argv[1:]:
        print(seconds_of(calls[sys.argv[1]], 1))
        check()
        return
    for name in ("tegula", "tegula, tuned", "triton"):
        calls[name]()
        check()
    print(torch.cuda.get_device_name())
    print_recorded_calls("cuda")
    for name, seconds in zip(calls, median_seconds(*calls.values()), strict=True):
        print(f"a later call, {name:20} {1e6 * seconds:6.2f} us")
    for name in ("tegula", "triton"):
        print(f"the first call, {name:18} {statistics.median(first_call(name) for _ in range(3)):6.3f} s")


if __name__ == "__main__":
    main()
