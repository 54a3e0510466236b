"""Times derived gradients, each beside a peer. A time covers its kernels, and any clearing and summing."""

import argparse
import runpy
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from stage import Stage, f16, f32
from timing import rested_times
from torch import Tensor


@dataclass
class Case:
    """The kernel's arguments are `inputs`, `out` and `rest`. Those of the inputs that need gradients get them."""

    kernel: Any
    inputs: Sequence[Tensor]
    out: Tensor
    # The same function in PyTorch, which is given f64.
    reference: Callable[..., Tensor]
    rest: Sequence[object] = ()
    # Takes the cotangent. With none, the peer is a copy of the bytes that the gradient must move.
    peer: Callable[[Tensor], object] | None = None
    tolerance: float = 0.01


def example(file: str, name: str) -> Any:
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / file))[name]


def leaves(*tensors: Tensor) -> list[Tensor]:
    return [x.requires_grad_() for x in tensors]


def by_rows(file: str, name: str, vectors: int, reference: Callable[..., Tensor], stage: Stage) -> Case:
    rows, width = stage.choose((37, 200), (16384, 4096))
    inputs = leaves(stage.noise(rows, width), *(stage.noise(width) for _ in range(vectors)))
    return Case(example(f"python/{file}", name), inputs, stage.empty(rows, width), reference)


def trilinear(stage: Stage) -> Case:
    count, width = stage.choose((9, 140), (32768, 256))

    def reference(feats: Tensor, points: Tensor) -> Tensor:
        for axis in range(3):
            low, high = feats.chunk(2, 1)
            feats = torch.lerp(low, high, (points[:, axis, None, None] + 1) / 2)
        return feats[:, 0]

    inputs = leaves(stage.noise(count, 8, width, dtype=f32), stage.noise(count, 3, dtype=f32))
    return Case(
        example("trilinear_levels.py", "trilinear_tiles"), inputs, stage.empty(count, width, dtype=f32), reference
    )


def mlp(stage: Stage) -> Case:
    count, by_hand = stage.choose(300, 1 << 21), example("gallery/mlp_backward.py", "backward")
    x = stage.noise(count, 32, dtype=f16)
    weights = [stage.noise(*shape, dtype=f16, scale=1 / 6) for shape in ((64, 32), (2, 64, 64), (16, 64))]

    def reference(a: Tensor, first: Tensor, hidden: Tensor, last: Tensor) -> Tensor:
        for w in (first, *hidden):
            a = (a @ w.T).relu()
        return a @ last.T

    def peer(dy: Tensor) -> None:
        by_hand(x, *weights, dy, torch.empty_like(x), *(stage.zeros(*w.shape) for w in weights), 128, 32)

    # A ReLU whose input rounds to the other side of 0 changes a whole term.
    kernel, out = example("python/forward_only.py", "mlp"), stage.empty(count, 16, dtype=f16)
    return Case(kernel, leaves(x, *weights), out, reference, peer=peer, tolerance=0.06)


def matmul(stage: Stage) -> Case:
    size = stage.choose(200, 4096)
    a, b = leaves(stage.noise(size, size), stage.noise(size, size))
    kernel = example("python/forward_only.py", "matmul")
    return Case(kernel, [a, b], stage.empty(size, size), torch.matmul, peer=lambda dc: (dc @ b.T, a.T @ dc))


def composite(stage: Stage) -> Case:
    count, longest = stage.choose(13, 1 << 17), 256
    lengths = torch.randint(longest, (count,), device=stage.device)
    rays, samples = stage.indices(torch.stack([lengths.cumsum(0) - lengths, lengths], 1)), int(lengths.sum())
    uniform = partial(torch.rand, device=stage.device)
    sigma, rgb = leaves(uniform(samples) * (40 * uniform(count)).repeat_interleave(lengths), uniform(samples, 3))
    inputs, out = [sigma, 0.005 + 0.01 * uniform(samples), rgb, rays], stage.empty(count, 4, dtype=f32)
    forward, by_hand = (example("irregular/composite.py", name) for name in ("composite", "gradients"))

    def reference(sigma: Tensor, delta: Tensor, rgb: Tensor, rays: Tensor) -> Tensor:
        steps = torch.arange(longest, device=stage.device)
        at = (rays[:, :1] + steps).clamp(max=samples - 1)
        tau = (sigma * delta)[at] * (steps < lengths[:, None])
        light = (tau - tau.cumsum(1)).exp()
        weights = (light * (1 - (-tau).exp()) * (light > 1e-4))[..., None]
        return torch.cat([(weights * rgb[at]).sum(1), weights.sum(1)], 1)

    def peer(dout: Tensor) -> None:
        by_hand(*inputs, out, dout, torch.zeros_like(sigma), torch.zeros_like(rgb), 64)

    return Case(forward, inputs, out, reference, [64], peer)


def normalised(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.layer_norm(x, weight.shape, weight, bias)


CASES: dict[str, Callable[[Stage], Case]] = {
    "rms_norm": partial(by_rows, "forward_only.py", "rms_norm", 1, lambda x, w: torch.rms_norm(x, w.shape, w, 1e-5)),
    "layer_norm": partial(by_rows, "tutorials/layer_norm.py", "layer_norm", 2, normalised),
    "softmax": partial(by_rows, "tutorials/row_softmax.py", "softmax", 0, lambda x: x.softmax(1)),
    "trilinear": trilinear,
    "composite": composite,
    "mlp": mlp,
    "matmul": matmul,
}


def checked(case: Case, stage: Stage) -> Tensor:
    """Runs the kernel and its gradient, and holds that to the reference's. Returns the cotangent."""
    (case.kernel.simulate if stage.device == "cpu" else case.kernel)(*case.inputs, case.out, *case.rest)
    cotangent, wanted = torch.randn_like(case.out) / 64, [x for x in case.inputs if x.requires_grad]
    exact = case.reference(*(x.double() if x.is_floating_point() else x for x in case.inputs))
    ours = torch.autograd.grad(case.out, wanted, cotangent, retain_graph=True)
    for got, expected in zip(ours, torch.autograd.grad(exact, wanted, cotangent.double()), strict=True):
        error = float((got.double() - expected).norm() / expected.double().norm())
        assert error < case.tolerance, f"the relative error is {error}"
    return cotangent


def race(name: str) -> None:
    stage = Stage(is_small=False)
    case = CASES[name](stage)
    cotangent = checked(case, stage)
    # It reads the inputs and the cotangent, and writes the gradients. A copy reads and writes each of its bytes.
    moved = cotangent.nbytes + sum(x.nbytes * (1 + x.requires_grad) for x in case.inputs)
    source, target = torch.randint(255, (2, moved // 32 * 16), dtype=torch.uint8, device=stage.device)
    peer = partial(case.peer, cotangent) if case.peer else partial(target.copy_, source)
    # The node is called directly, since autograd would run it on the forward call's stream, and not the graph's.
    node: Any = case.out.grad_fn
    with torch.no_grad():
        ours, theirs = rested_times(3, partial(node.apply, cotangent), peer)
    print(f"{name:12} {ours:8.0f} us, {theirs / ours:.2f} of {'its peer' if case.peer else 'a copy'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="run only these cases")
    print(torch.cuda.get_device_name())
    failed = []
    for name in parser.parse_args().names:
        try:
            race(name)
        except Exception:
            traceback.print_exc(limit=-2)
            failed.append(name)
    if failed:
        raise SystemExit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
