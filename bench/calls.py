"""What a call of a Python kernel costs the host, beside Triton and torch.add: a later call, and the very first."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from gallery_peers import jit

import tegula.language as tg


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
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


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
    calls = contenders()
    check = calls.pop("check")
    if sys.argv[1:]:
        print(seconds_of(calls[sys.argv[1]], 1))
        check()
        return
    for name in ("tegula", "tegula, tuned", "triton"):
        calls[name]()
        check()
    rounds = [[seconds_of(call, 200) for call in calls.values()] for _ in range(101)]
    print(torch.cuda.get_device_name())
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"a later call, {name:20} {1e6 * statistics.median(times):6.2f} us")
    for name in ("tegula", "triton"):
        print(f"the first call, {name:18} {statistics.median(first_call(name) for _ in range(3)):6.3f} s")


if __name__ == "__main__":
    main()
