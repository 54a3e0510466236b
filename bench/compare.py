"""Times tegula.torch beside eager PyTorch, torch.compile and Triton, on a GPU if there is one."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch._functorch.config
import torch.nn.functional as F
from torch import Tensor

import tegula.torch as T

Function = Callable[..., Tensor]
Work = Callable[[], Sequence[Tensor]]


@dataclass
class Case:
    name: str
    ours: Function
    theirs: Function
    shapes: Sequence[tuple[int, ...]]
    dtype: torch.dtype = torch.float32
    triton: Function | None = None
    # Another way to write it in eager PyTorch.
    also: Function | None = None
    backward: bool = False
    channels_last: bool = False


def weighted_corners(feats: Tensor, points: Tensor) -> Tensor:
    u, v, w = (torch.stack([1 - t, t], 1) for t in ((points + 1) / 2).unbind(1))
    weights = u[:, :, None, None] * v[:, None, :, None] * w[:, None, None, :]
    return (weights.view(-1, 8, 1) * feats).sum(1)


def three_lerps(feats: Tensor, points: Tensor) -> Tensor:
    for t in ((points + 1) / 2).unbind(1):
        low, high = feats.chunk(2, 1)
        feats = torch.lerp(low, high, t[:, None, None])
    return feats.squeeze(1)


def all_cases(on_gpu: bool) -> Iterator[Case]:
    def triton(name: str, *first: str) -> Function:
        return lambda *x: getattr(__import__("triton_peers"), name)(*first, *x)

    # The CPU gets an eighth of the work, which is still more than its caches hold.
    part, row_type = (1, torch.bfloat16) if on_gpu else (8, torch.float32)
    rows, row = (32768 // part, 4096), (4096,)
    yield Case("add", T.add, torch.add, [((1 << 27) // part,)] * 2, triton=triton("add"))
    yield Case(
        "transpose", T.transpose, lambda x: x.mT.contiguous(), [(16384 // part, 16384)], triton=triton("transpose")
    )
    yield Case(
        "cumsum", partial(T.cumsum, dim=1), partial(torch.cumsum, dim=1), [rows], triton=triton("along_rows", "cumsum")
    )
    yield Case("matmul", T.matmul, torch.matmul, [(4096 // part, 4096), (4096, 4096 // part)], row_type)
    for backward in (False, True):
        by_rows = partial(Case, dtype=row_type, backward=backward)
        yield by_rows(
            "softmax",
            partial(T.softmax, dim=1),
            partial(torch.softmax, dim=1),
            [rows],
            triton=triton("along_rows", "softmax"),
        )
        yield by_rows(
            "rms_norm",
            lambda x, w: T.rms_norm(x, row, w, 1e-5),
            lambda x, w: F.rms_norm(x, row, w, 1e-5),
            [rows, row],
            triton=triton("along_rows", "rms_norm"),
        )
        yield by_rows(
            "layer_norm",
            lambda x, *p: T.layer_norm(x, row, *p),
            lambda x, *p: F.layer_norm(x, row, *p),
            [rows, row, row],
            triton=triton("along_rows", "layer_norm"),
        )
        for count, features in ((65536, 256), (1 << 20, 16), (1 << 23, 2), (1 << 22, 3)):
            shapes = [(count // part, 8, features), (count // part, 3)]
            yield Case(
                f"trilinear F={features}",
                T.trilinear,
                weighted_corners,
                shapes,
                also=three_lerps,
                triton=triton("trilinear"),
                backward=backward,
            )
        for channels_last in (True, False):
            shapes = [(1, 16, 128, 128, 128 // part), (1, 1, 1, (1 << 21) // part, 3)]
            name = "grid_sample " + ("channels-last" if channels_last else "planar")
            yield Case(
                name,
                T.grid_sample,
                partial(F.grid_sample, align_corners=False),
                shapes,
                backward=backward,
                channels_last=channels_last,
            )


def medians(contenders: Sequence[Callable[[], object]], on_gpu: bool) -> list[float]:
    """In microseconds, over rounds in which they take turns."""

    def once(work: Callable[[], object]) -> float:
        work()
        if not on_gpu:
            start = time.perf_counter()
            work()
            return 1e6 * (time.perf_counter() - start)
        first, last = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(20_000_000)  # Lets the host queue the calls first.
        first.record()
        for _ in range(5):
            work()
        last.record()
        last.synchronize()
        return float(200 * first.elapsed_time(last))

    return [
        statistics.median(times) for times in zip(*([once(work) for work in contenders] for _ in range(7)), strict=True)
    ]


def prepared(function: Function, inputs: Sequence[Tensor], above: Tensor | None) -> Work:
    if above is None:
        return lambda: [function(*inputs)]
    leaves = [x.detach().requires_grad_() for x in inputs]
    result = function(*leaves)
    return lambda: torch.autograd.grad(result, leaves, above.to(result.dtype), retain_graph=True)


def peak_bytes(work: Work) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def measure(case: Case, device: str, peers: Sequence[str]) -> str:
    inputs = [(2 * torch.rand(shape, device=device) - 1).to(case.dtype) for shape in case.shapes]
    result = case.theirs(*inputs)
    above = torch.randn_like(result) if case.backward else None
    # PyTorch is fastest on a planar volume, so that is what it gets.
    first = inputs[0].contiguous(memory_format=torch.channels_last_3d) if case.channels_last else inputs[0]
    works = {"Tegula": prepared(case.ours, [first, *inputs[1:]], above), "eager": prepared(case.theirs, inputs, above)}
    if case.also:
        works[case.also.__name__] = prepared(case.also, inputs, above)
    if "compile" in peers:
        torch.compiler.reset()
        works["compile"] = prepared(torch.compile(case.theirs, dynamic=False), inputs, above)
    if "triton" in peers and case.triton and not case.backward:
        works["triton"] = prepared(case.triton, inputs, above)

    expected = prepared(case.theirs, [x.double() for x in inputs], above)()
    for name, work in works.items():
        for actual, wanted in zip(work(), expected, strict=True):
            # By the norm, since a point that rounds into the next cell has quite another gradient.
            if (actual - wanted).norm() > 0.02 * wanted.norm():
                raise SystemExit(f"{name} is wrong for {case.name}")

    moved = sum(x.nbytes for x in inputs) * (2 if case.backward else 1) + result.nbytes
    source, target = (torch.rand(moved // 8, device=device) for _ in range(2))
    ours, *others, copy = medians([*works.values(), lambda: target.copy_(source)], device == "cuda")
    cells = [f"{ours:9.1f} us", f"{copy / ours:.2f} of a copy"]
    cells += [f"{other / ours:5.2f}x {name}" for name, other in zip(list(works)[1:], others, strict=True)]
    if device == "cuda":
        own, eager = (
            peak_bytes(lambda: prepared(case.ours, [first, *inputs[1:]], above)()),
            peak_bytes(lambda: prepared(case.theirs, inputs, above)()),
        )
        cells.append(f"{own / eager:.4f} of eager's memory")
    return "  ".join(cells)


def call_costs(device: str) -> str:
    x = torch.rand(32, 32, device=device)

    def once(function: Function) -> float:
        function(x, x).cpu()
        start = time.perf_counter()
        for _ in range(200):
            function(x, x)
        return 1e6 * (time.perf_counter() - start) / 200

    ours, theirs = map(statistics.median, zip(*((once(T.add), once(torch.add)) for _ in range(101)), strict=True))
    return f"{ours:9.2f} us  {ours / theirs:.2f} of torch.add's"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="runs the cases whose names contain it")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--peers", nargs="*", choices=["compile", "triton"], help="besides eager; by default, both on a GPU"
    )
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    peers = options.peers if options.peers is not None else ["compile", "triton"] if on_gpu else []
    torch._functorch.config.donated_buffer = False  # A backward pass is timed many times over.
    print(
        torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "with torch",
        torch.__version__,
    )
    if options.filter in "call":
        print(f"{'call':36}{call_costs(options.device)}")
    for case in all_cases(on_gpu):
        name = case.name + (" backward" if case.backward else "")
        if options.filter in name:
            print(f"{name:36}{measure(case, options.device, peers)}", flush=True)


if __name__ == "__main__":
    main()
