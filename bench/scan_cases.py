"""The cases for scans, reductions by a function, sorting, order between blocks, lists of tensors and warp roles."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import gallery_cases
import gallery_peers as peers
import torch
from irregular_cases import giving, last_rows, top_k
from stage import Case, Results, Stage, each, f32


def recurrence(is_time_last: bool, stage: Stage) -> Case:
    shape = stage.choose((1, 70, 40), (8, 4096, 2048))
    x, a, h = stage.noise(*shape), (stage.noise(*shape) + 2).sigmoid(), stage.empty(*shape)
    if is_time_last:
        x, a, h = (tensor.mT.contiguous().mT for tensor in (x, a, h))
        tiles = stage.choose([(64, 1), (32, 4)], [(1024, 1), (2048, 1), (4096, 1), (256, 1)])
        triton = each(
            "Triton's scan", partial(peers.recurrence_of_rows, a, x), (1024, 4), (4096, 8), (256, 1), (2048, 4)
        )
    else:
        tiles = stage.choose([(32, 32), (8, 64)], [(32, 32), (32, 64), (64, 64), (128, 64)])
        triton = each("Triton's scan", partial(peers.recurrence, a, x), (64, 64, 4), (128, 32, 4), (64, 32, 2))
    return Case(
        str(shape),
        partial(gallery_cases.exact_recurrence, a, x),
        each("tiles", giving([h], stage.kernel("recurrence_by_scan"), a, x, h), *tiles),
        triton,
        lambda results: [results[0][-1, :, -64:]],
    )


def welford(stage: Stage) -> Case:
    rows, length = stage.choose((3, 300), (32768, 4096))
    x, out = stage.noise(rows, length), stage.empty(rows, length)
    return Case(
        f"{rows} x {length}",
        lambda: [torch.nn.functional.layer_norm(x[-128:].double(), (length,))],
        {"as written": giving([out], stage.kernel("welford", "standardise"), x, out)},
        each("Triton", partial(peers.standardise, x), (2,), (4,), (8,)),
        last_rows,
    )


def sort(stage: Stage) -> Case:
    rows, length = stage.choose((3, 100), (32768, 1024))
    x, out = stage.noise(rows, length, dtype=f32), stage.empty(rows, length, dtype=f32)
    return Case(
        f"{rows} x {length}",
        lambda: [x[-128:].double().sort(1).values],
        each("rows", giving([out], stage.kernel("sorting", "sort_rows"), x, out), (1,), (2,)),
        each("Triton", partial(peers.sort, x), (1,), (2,), (4,)),
        last_rows,
        tolerance=1e-12,
    )


@cache
def cub_library() -> Any:
    library = Path(tempfile.mkdtemp()) / "cub.so"
    source = Path(__file__).with_name("cub_peer.cu")
    subprocess.run(["nvcc", "-O2", "-arch=native", "-shared", "-Xcompiler", "-fPIC", source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def prefix_sums(stage: Stage) -> Case:
    count = stage.choose(9000, 1 << 27)
    x = stage.indices(torch.randint(-3, 9, (count,), device=stage.device))
    out, scratch = torch.empty_like(x), torch.empty(1 << 24, dtype=torch.uint8, device=stage.device)

    def ours(n: int) -> Results:
        stage_kernel(x, torch.zeros(-(-count // n) + 1, dtype=torch.int64, device=stage.device), out, n)
        return [out]

    def by_cub() -> Results:
        addresses = (x.data_ptr(), out.data_ptr(), scratch.data_ptr(), torch.cuda.current_stream().cuda_stream)
        cub_library().prefix_sums(*map(ctypes.c_void_p, addresses), count, len(scratch))
        return [out]

    stage_kernel = stage.kernel("between_blocks", "prefix_sums")
    tiles = stage.choose([(128,)], [(8192,), (16384,), (32768,)])
    return Case(
        f"{count} of i32", lambda: [x.cumsum(0).double()], each("tile", ours, *tiles), {"CUB": by_cub}, tolerance=1e-12
    )


def split_product(stage: Stage) -> Case:
    m, n, k = stage.choose((16, 72, 500), (64, 1024, 65536))
    x, w, y = stage.noise(m, k), stage.noise(k, n, scale=0.02), stage.empty(m, n)
    kernel, counts = stage.kernel("between_blocks", "split_product"), stage.indices([0] * -(-n // 64))

    def ours(splits: int) -> Results:
        kernel(x, w, stage.empty(splits, m, n, dtype=f32), counts, y)
        return [y]

    return Case(
        f"{m} x {n} x {k}",
        lambda: [x.double() @ w.double()],
        each("splits", ours, (8,), (16,)),
        {"cuBLAS": lambda: [x @ w]},
        calls=10,
    )


def momentum_step(stage: Stage) -> Case:
    shapes = stage.choose([(5,), (70, 33), (2, 3, 4)], [(1024,), (1024, 1024), (4096, 1024)] * 8)
    starts, gradients = ([stage.noise(*shape, dtype=f32) for shape in shapes] for _ in range(2))
    weights, velocities = ([torch.empty_like(start) for start in starts] for _ in range(2))
    kernel = stage.kernel("optimiser", "momentum_step")

    def step(launch: Callable[[], object]) -> Results:
        # A check starts from known values. A timing, which is captured in a graph, is of the step alone.
        if not (stage.device == "cuda" and torch.cuda.is_current_stream_capturing()):
            torch._foreach_copy_(weights + velocities, starts + starts)
        launch()
        return weights

    def by_torch() -> None:
        torch._fused_sgd_(
            weights,
            gradients,
            velocities,
            weight_decay=0,
            momentum=0.9,
            lr=0.1,
            dampening=0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )

    return Case(
        f"{len(shapes)} tensors",
        lambda: [w.double() - 0.1 * (0.9 * w.double() + g) for w, g in zip(starts, gradients, strict=True)],
        {"as written": partial(step, lambda: kernel(weights, gradients, velocities, 0.1))},
        {"PyTorch's fused SGD": partial(step, by_torch)},
    )


def matmul_with_roles(stage: Stage) -> Case:
    m, n, k = stage.choose((150, 136, 200), (4096, 4096, 4096))
    a, b, c = stage.noise(m, k), stage.noise(k, n), stage.empty(m, n)
    return Case(
        f"{m} x {n} x {k}",
        lambda: [a[-128:].double() @ b.double()],
        each("tiles and stages", giving([c], stage.kernel("matmul_with_roles"), a, b, c), (128, 256, 4), (128, 128, 3)),
        each("inferred", giving([c], stage.kernel("matmul_with_roles", "inferred_matmul"), a, b, c), (128, 256)),
        last_rows,
    )


CASES: dict[str, Callable[[Stage], Case]] = {
    "scan_of_columns": partial(recurrence, False),
    "scan_of_rows": partial(recurrence, True),
    "welford": welford,
    "sort": sort,
    "top_k_function": partial(top_k, "sorting", "top_k_of_rows"),
    "prefix_sums": prefix_sums,
    "split_product": split_product,
    "momentum_step": momentum_step,
    "matmul_with_roles": matmul_with_roles,
}
