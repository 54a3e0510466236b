"""Times a sweep's problems beside PyTorch, and attention beside cuDNN.

tegula bench --sweep 7 --json sweep.json
python bench/sweep.py sweep.json
"""

import argparse
import itertools
import json
import math
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timing import rested_times
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import tegula.torch as T

Problem = dict[str, Any]
Function = Callable[..., Tensor]
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def trilinear(feats: Tensor, points: Tensor) -> Tensor:
    for fraction in ((points + 1) / 2).to(feats.dtype).unbind(1):
        low, high = feats.chunk(2, 1)
        feats = torch.lerp(low, high, fraction[:, None, None])
    return feats[:, 0]


def along_its_axis(function: Function) -> Function:
    """A problem's view has the axis last. A user passes the dense tensor, and names the axis."""
    return lambda x: function(x.mT, 1) if x.ndim == 3 else function(x, -1)


def at_points(function: Function) -> Function:
    """PyTorch wants a grid of the image's own type."""
    return lambda x, points: function(x, points[:, None].to(x.dtype), align_corners=False)


def by_cudnn(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, **options)


def contenders(problem: Problem) -> tuple[Function, Function]:
    """Tegula's function, and its peer."""
    causal = problem["option"] == "causal"
    pairs: dict[str, tuple[Function, Function]] = {
        "add": (T.add, torch.add),
        "transpose": (T.transpose, lambda x: x.mT.contiguous()),
        "trilinear": (T.trilinear, trilinear),
        "softmax": (along_its_axis(T.softmax), along_its_axis(torch.softmax)),
        "cumsum": (along_its_axis(T.cumsum), along_its_axis(torch.cumsum)),
        "rms_norm": (lambda x, w: T.rms_norm(x, w.shape, w), lambda x, w: F.rms_norm(x, w.shape, w)),
        "layer_norm": (lambda x, w, b: T.layer_norm(x, w.shape, w, b), lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
        "cross_entropy": (partial(T.cross_entropy, reduction="none"), partial(F.cross_entropy, reduction="none")),
        "grid_sample": (at_points(T.grid_sample), at_points(F.grid_sample)),
        "attention": (
            partial(T.attention, is_causal=causal, enable_gqa=True),
            partial(by_cudnn, is_causal=causal, enable_gqa=True),
        ),
    }
    return pairs[problem["operation"]]


def inputs_of(problem: Problem) -> list[Tensor]:
    inputs: list[Tensor] = []
    for array in problem["arrays"][:-1]:
        if array["dtype"] == "i64":
            inputs.append(torch.randint(inputs[0].shape[1], array["shape"], device="cuda"))
        else:
            x = torch.empty_strided(array["shape"], array["strides"], dtype=DTYPES[array["dtype"]], device="cuda")
            inputs.append(x.uniform_(-1, 1))
    return inputs


def check(problem: Problem, inputs: list[Tensor]) -> None:
    """`tegula bench` checks against f64. This only makes sure that both sides compute the same thing."""
    ours, theirs = contenders(problem)
    # PyTorch rounds some sums and coordinates to 16 bits, so it gets f32, and the coordinates that Tegula gets.
    if problem["operation"] == "grid_sample":
        inputs = [inputs[0], inputs[1].to(inputs[0].dtype)]
    widens = problem["operation"] != "attention"
    expected = theirs(*(x.float() if widens and x.is_floating_point() else x for x in inputs)).float()
    if not (ours(*inputs) - expected).norm() < 0.03 * expected.norm():
        raise SystemExit(f"the results of {problem['name']} differ")


def speed_beside_peer(problem: Problem) -> float:
    ours, theirs = contenders(problem)
    first = inputs_of(problem)
    check(problem, first)
    # Successive calls take different inputs, which together are larger than L2.
    count = math.ceil((96 << 20) / sum(x.nbytes for x in first))
    inputs = itertools.cycle([first, *(inputs_of(problem) for _ in range(count - 1))])
    own, peer = rested_times(
        max(count, 2), lambda: ours(*next(inputs)), lambda: theirs(*next(inputs)), rounds=5, pause=0.008
    )
    return peer / own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", type=Path, help="what `tegula bench --sweep SEED --json` wrote")
    parser.add_argument("filter", nargs="?", default="", help="runs the problems whose names contain it")
    parser.add_argument("--worst", type=int, default=3, help="how many of each operation's problems to name")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, "and cuDNN", torch.backends.cudnn.version())
    # PyTorch's matmul is cuBLAS, which the sweep itself has timed.
    problems = json.loads(options.problems.read_text())["problems"]
    chosen = [each for each in problems if options.filter in each["name"] and each["operation"] != "matmul"]
    for group, members in itertools.groupby(chosen, lambda problem: problem["group"]):
        speeds = sorted((speed_beside_peer(problem), problem["name"]) for problem in members)
        mean = statistics.geometric_mean(speed for speed, _ in speeds)
        peer = "cuDNN" if group == "attention" else "PyTorch"
        print(f"{group}: {mean:.3f} of {peer}, as the geometric mean of {len(speeds)}")
        for speed, name in speeds[: options.worst]:
            print(f"  {speed:.3f}  {name}", flush=True)


if __name__ == "__main__":
    main()
