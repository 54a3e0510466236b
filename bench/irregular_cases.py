"""The cases of examples/irregular."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import gallery_peers as peers
import numpy as np
import torch
import torch.nn.functional as F
from stage import Case, Results, Stage, Work, bf16, each, f16, f32
from torch import Tensor

Sizes = tuple[int, ...]


@cache
def cuda_module() -> Any:
    import cupy

    return cupy.RawModule(code=Path(__file__).with_name("irregular_peers.cu").read_text(), options=("-std=c++17",))


def by_cuda(name: str, grid: Sizes, block: Sizes, *arguments: Tensor | int) -> None:
    import cupy

    plain = tuple(np.uint64(x.data_ptr()) if isinstance(x, Tensor) else np.int32(x) for x in arguments)
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        cuda_module().get_function(name)(grid, block, plain)


def giving(results: Results, launch: Callable[..., object], *arguments: object) -> Callable[..., Results]:
    """Work that launches a kernel, with any further arguments after these, and gives the tensors that it has filled."""

    def work(*settings: int) -> Results:
        launch(*arguments, *settings)
        return results

    return work


def into_zeros(result: Tensor, launch: Callable[..., object], *arguments: object) -> Callable[..., Results]:
    return lambda *settings: giving([result.zero_()], launch, *arguments)(*settings)


def uniform(stage: Stage, *shape: int) -> Tensor:
    return torch.rand(shape, device=stage.device)


LONGEST_RAY = 256


def rays_of_samples(stage: Stage) -> list[Tensor]:
    count = stage.choose(13, 1 << 17)
    lengths = torch.randint(LONGEST_RAY, (count,), device=stage.device)
    rays, samples = stage.indices(torch.stack([lengths.cumsum(0) - lengths, lengths], 1)), int(lengths.sum())
    sigma = uniform(stage, samples) * (40 * uniform(stage, count)).repeat_interleave(lengths)
    return [sigma, 0.005 + 0.01 * uniform(stage, samples), uniform(stage, samples, 3), rays]


def composited(sigma: Tensor, delta: Tensor, rgb: Tensor, rays: Tensor) -> Tensor:
    steps = torch.arange(LONGEST_RAY, device=sigma.device)
    at = (rays[:, :1] + steps).clamp(max=len(sigma) - 1)
    tau = (sigma * delta)[at] * (steps < rays[:, 1:])
    light = (tau - tau.cumsum(1)).exp()
    weights = (light * (1 - (-tau).exp()) * (light > 1e-4))[..., None]
    return torch.cat([(weights * rgb[at]).sum(1), weights.sum(1)], 1)


def composite(is_backward: bool, stage: Stage) -> Case:
    sigma, delta, rgb, rays = inputs = rays_of_samples(stage)
    count, samples, leaves = len(rays), len(sigma), [x.double().requires_grad_() for x in (sigma, rgb)]
    size, warps = f"{count} rays of up to {LONGEST_RAY}", ((count // 4,), (128,))
    exact = composited(leaves[0], delta, leaves[1], rays)
    if not is_backward:
        out = stage.empty(count, 4, dtype=f32)
        ours = each("samples", giving([out], stage.kernel("composite"), *inputs, out), (32,), (64,))
        return Case(
            size, lambda: [exact.detach()], ours, {"CUDA": giving([out], by_cuda, "composite", *warps, *inputs, out)}
        )
    dout, gradients = stage.noise(count, 4, dtype=f32), [stage.zeros(samples), stage.zeros(samples, 3)]
    arguments = (*inputs, exact.detach().float(), dout, *gradients)
    return Case(
        size,
        lambda: torch.autograd.grad(exact, leaves, dout.double()),
        each("samples", giving(gradients, stage.kernel("composite", "gradients"), *arguments), (32,), (64,)),
        {"CUDA": giving(gradients, by_cuda, "composite_gradients", *warps, *arguments)},
    )


def last_rows(results: Results) -> Results:
    return [result[-128:] for result in results]


def nbody(stage: Stage) -> Case:
    count = stage.choose(150, 132 * 512)
    bodies, out = uniform(stage, count, 4), stage.empty(count, 3, dtype=f32)
    d = (bodies[:, :3] - bodies[-128:, None, :3]).double()
    return Case(
        f"{count} bodies",
        lambda: [(d * bodies[:, 3:] * (d.square().sum(2, keepdim=True) + 1e-2) ** -1.5).sum(1)],
        each("tiles", giving([out], stage.kernel("pairs", "nbody"), bodies, out), (64, 64), (128, 16), (32, 128)),
        {"CUDA": giving([out], by_cuda, "nbody", (count // 256,), (256,), bodies, out, count)},
        last_rows,
    )


def nearest(stage: Stage) -> Case:
    count, others = stage.choose((150, 100), (132 * 1024, 16384))
    a, b, out = uniform(stage, count, 3), uniform(stage, others, 3), stage.empty(count, dtype=f32)
    return Case(
        f"{count} x {others} points",
        lambda: [(a[-128:, None].double() - b).square().sum(2).amin(1)],
        each("tiles", giving([out], stage.kernel("pairs", "nearest"), a, b, out), (64, 64), (128, 32)),
        {"CUDA": giving([out], by_cuda, "nearest", (count // 256,), (256,), a, b, out, others)},
        last_rows,
    )


def stencil(name: str, stage: Stage) -> Case:
    rows, columns = stage.choose((37, 140), (8192, 8192))
    u, weights, out = uniform(stage, rows, columns), uniform(stage, 5, 5), stage.empty(rows, columns, dtype=f32)
    return Case(
        f"{rows} x {columns}",
        lambda: [F.conv2d(u.double()[None], weights.double()[None, None], padding=2)[0]],
        each("tiles", giving([out], stage.kernel("stencils", name), u, weights, out), (32, 128), (32, 64), (28, 60)),
        {"CUDA": giving([out], by_cuda, "stencil", (columns // 128, rows // 32), (32, 4), u, weights, out, rows)},
    )


def heat(stage: Stage) -> Case:
    shape = stage.choose((5, 11, 140), (512, 512, 512))
    u, out = uniform(stage, *shape), stage.empty(*shape, dtype=f32)

    def reference() -> Results:
        padded = F.pad(u.double(), (1,) * 6)
        around = sum(padded.roll(shift, axis) for shift in (-1, 1) for axis in range(3))
        return [(0.4 * padded + 0.1 * around)[1:-1, 1:-1, 1:-1]]

    return Case(
        str(shape),
        reference,
        each("tiles", giving([out], stage.kernel("stencils", "heat"), u, out), (4, 8, 128), (2, 4, 128)),
        {"CUDA": giving([out], by_cuda, "heat", (4, 128, 32), (32, 4), u, out, 512)},
    )


def histogram(stage: Stage) -> Case:
    count = stage.choose(9000, 1 << 27)
    values, counts = uniform(stage, count), stage.indices([0] * 256)
    return Case(
        f"{count} values",
        lambda: [torch.bincount((values * 256).int(), minlength=256).double()],
        {"as written": into_zeros(counts, stage.kernel("bins", "histogram"), values, counts)},
        {"CUDA": into_zeros(counts, by_cuda, "histogram", (132 * 8,), (256,), values, counts, count // 4)},
        tolerance=1e-12,
    )


def cluster_sums(stage: Stage) -> Case:
    count = stage.choose(3000, 1 << 24)
    points, labels, sums = uniform(stage, count, 4), stage.indices(torch.randint(256, (count,))), stage.zeros(256, 4)
    return Case(
        f"{count} points, 256 clusters",
        lambda: [torch.zeros_like(sums).double().index_add_(0, labels, points.double())],
        each("points", into_zeros(sums, stage.kernel("bins", "cluster_sums"), points, labels, sums), (256,), (512,)),
        {"CUDA": into_zeros(sums, by_cuda, "cluster_sums", (132 * 8,), (256,), points, labels, sums, count)},
    )


def sparse_rows(stage: Stage) -> Case:
    rows = stage.choose(21, 1 << 19)
    lengths = torch.randint(200, (rows,), device=stage.device)
    starts, entries = stage.indices(F.pad(lengths.cumsum(0), (1, 0))), int(lengths.sum())
    row_of = torch.arange(rows, device=stage.device).repeat_interleave(lengths)
    # The matrix is banded, as that of a mesh is.
    columns = stage.indices((row_of + torch.randint(1024, (entries,), device=stage.device)) % rows)
    values, x, y = uniform(stage, entries), uniform(stage, rows), stage.empty(rows, dtype=f32)
    arguments = (starts, columns, values, x, y)
    return Case(
        f"{rows} rows of up to 200",
        lambda: [torch.zeros_like(y).double().index_add_(0, row_of, values.double() * x[columns])],
        each("entries", giving([y], stage.kernel("sparse_rows"), *arguments), (32,), (64,), (128,)),
        {"CUDA": giving([y], by_cuda, "sparse_rows", (rows // 4,), (128,), *arguments)},
    )


def hash_grid_inputs(stage: Stage, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    count, rows, levels = stage.choose((150, 1 << 13, 3), (1 << 20, 1 << 19, 16))
    x, scales = uniform(stage, count, 3), 16 * 1.38 ** torch.arange(levels, device=stage.device) - 1
    return x, stage.noise(levels, rows, 2, dtype=dtype), scales


def encoded(x: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    def level_of(entries: Tensor, scale: Tensor) -> Tensor:
        p, side = (x.double() * scale + 0.5).float(), int(scale.ceil()) + 2
        up = (torch.arange(8)[:, None] >> torch.arange(3) & 1).to(x.device)
        i, j, k = (p.floor().long()[:, None] + up).unbind(2)
        at = (k * side + j) * side + i if side**3 <= len(entries) else i ^ j * 2654435761 ^ k * 805459861
        weights = torch.where(up == 1, p.frac()[:, None], 1 - p.frac()[:, None]).double().prod(2, keepdim=True)
        return (entries[at % len(entries)] * weights).sum(1)

    return torch.stack(list(map(level_of, table, scales)))


def hash_grid(stage: Stage) -> Case:
    x, table, scales = hash_grid_inputs(stage, f16)
    count, (levels, rows, _) = len(x), table.shape
    out = stage.empty(levels, count, 2, dtype=f16)
    return Case(
        f"{count} points, {levels} levels",
        lambda: [encoded(x, table, scales)],
        {"as written": giving([out], stage.kernel("hash_grid"), x, table, scales, out.transpose(0, 1))},
        {"CUDA": giving([out], by_cuda, "hash_grid", (count // 256, 16), (256,), x, table, scales, out, count, rows)},
    )


def mandelbrot(stage: Stage) -> Case:
    size, most, every = stage.choose((40, 12, 1), (4096, 1000, 16))
    out = stage.indices([0]).repeat(size, size)

    def reference() -> Results:
        axis = torch.arange(0, size, every, device=stage.device).double() * 3 / size
        point = axis - 2 + 1j * (axis[:, None] - 1.5)
        z, counts, inside = 0 * point, 0 * point.real, torch.ones_like(point, dtype=torch.bool)
        for _ in range(most):
            z, counts = z * z + point, counts + inside
            inside &= z.abs() <= 2
        return [counts]

    return Case(
        f"{size} x {size}, {most} steps",
        reference,
        {"as written": giving([out], stage.kernel("mandelbrot"), out, most)},
        {"CUDA": giving([out], by_cuda, "mandelbrot", (size // 32, size // 8), (32, 8), out, size, most)},
        lambda results: [results[0][::every, ::every]],
        # Orbits near the boundary are chaotic, so a few counts differ between f32 and f64.
        tolerance=0.05,
    )


def top_k(file: str, name: str, stage: Stage) -> Case:
    rows = stage.choose(9, 65536)
    x, values = stage.noise(rows, 256, dtype=f32), stage.empty(rows, 8, dtype=f32)
    indices = torch.empty_like(values, dtype=torch.int32)
    return Case(
        f"8 of {rows} x 256",
        lambda: [x.double().topk(8, 1).values] * 2,
        each("rows", giving([values, indices], stage.kernel(file, name), x, values, indices), (1,), (8,), (16,)),
        each("Triton", partial(peers.top_k, x, 8), (4, 4), (16, 4), (1, 1)),
        lambda results: [results[0], x.gather(1, results[1].long())],
        tolerance=1e-12,
        calls=10,
    )


def cross_entropy(stage: Stage) -> Case:
    rows, vocabulary = stage.choose((3, 9000), (4096, 128256))
    x, targets = stage.noise(rows, vocabulary, scale=2), torch.randint(vocabulary, (rows,), device=stage.device)
    targets[-2] = -100
    losses, grad = stage.empty(rows, dtype=f32), stage.empty(rows, vocabulary, dtype=bf16)

    def reference() -> Results:
        logits = x[-128:].double().requires_grad_()
        exact = F.cross_entropy(logits, targets[-128:], reduction="none")
        return [exact, *torch.autograd.grad(exact.sum(), logits)]

    ours: Work = giving([losses, grad], stage.kernel("cross_entropy"), x, targets, losses, grad)
    # The copy's own result is dropped. It gives ours, which the check has just filled.
    copy = giving([losses, grad], torch.empty_like(x).copy_, x)
    return Case(f"{rows} x {vocabulary}", reference, {"as written": ours}, {"a copy": copy}, last_rows)


CASES: dict[str, Callable[[Stage], Case]] = {
    "composite_forward": partial(composite, False),
    "composite_backward": partial(composite, True),
    "nbody": nbody,
    "nearest": nearest,
    "stencil_by_windows": partial(stencil, "by_windows"),
    "stencil_by_slices": partial(stencil, "by_slices"),
    "heat": heat,
    "histogram": histogram,
    "cluster_sums": cluster_sums,
    "sparse_rows": sparse_rows,
    "hash_grid": hash_grid,
    "mandelbrot": mandelbrot,
    "top_k": partial(top_k, "top_k", "top_k"),
    "cross_entropy": cross_entropy,
}
