"""Autotuned Triton kernels for the memory-bound operations, on dense tensors."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def tuned(key: str, **choices: tuple[int, ...]) -> Any:
    """Tries each block size with 4 and 8 warps."""
    ((name, sizes),) = choices.items() or [("UNUSED", (0,))]
    configs = [triton.Config({name: size} if choices else {}, num_warps=warps) for size in sizes for warps in (4, 8)]
    return lambda function: triton.autotune(configs, key=[key])(triton.jit(function))


def add_kernel(a: tl.tensor, b: tl.tensor, out: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + n, tl.load(a + n, n < count) + tl.load(b + n, n < count), n < count)


def transpose_kernel(x: tl.tensor, out: tl.tensor, rows: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    j = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    inside = (i < rows) & (j < columns)
    tl.store(out + j * rows + i, tl.load(x + i * columns + j, inside), inside)


def trilinear_kernel(
    feats: tl.tensor,
    points: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    F: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    n = (tl.program_id(0) * (BLOCK // WIDTH) + tl.arange(0, BLOCK // WIDTH))[:, None]
    f = tl.arange(0, WIDTH)[None, :]
    total = tl.zeros((BLOCK // WIDTH, WIDTH), tl.float32)
    for corner in tl.static_range(8):
        term = tl.load(feats + (n * 8 + corner) * F + f, (n < count) & (f < F))
        for axis in tl.static_range(3):
            t = (tl.load(points + 3 * n + axis, n < count) + 1) / 2
            term *= t if (corner >> (2 - axis)) & 1 else 1 - t
        total += term
    tl.store(out + n * F + f, total, (n < count) & (f < F))


def rows_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    KIND: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    j = tl.arange(0, WIDTH)
    n = tl.program_id(0) * length + j
    row = tl.load(x + n, j < length, other=-float("inf") if KIND == "softmax" else 0).to(tl.float32)
    if KIND == "softmax":
        row = tl.exp(row - tl.max(row))
        row /= tl.sum(row)
    elif KIND == "cumsum":
        row = tl.cumsum(row)
    else:
        if KIND == "layer_norm":
            row = tl.where(j < length, row - tl.sum(row) / length, 0)
        row *= tl.rsqrt(tl.sum(row * row) / length + 1e-5) * tl.load(weight + j, j < length)
        if KIND == "layer_norm":
            row += tl.load(bias + j, j < length)
    tl.store(out + n, row, j < length)


_add = tuned("count", BLOCK=(1024, 4096))(add_kernel)
_transpose = tuned("rows", BLOCK=(64, 128))(transpose_kernel)
_trilinear = tuned("count", BLOCK=(512, 1024))(trilinear_kernel)
_rows = tuned("KIND")(rows_kernel)


def add(a: Tensor, b: Tensor) -> Tensor:
    out = torch.empty_like(a)
    _add[lambda meta: (triton.cdiv(a.numel(), meta["BLOCK"]),)](a, b, out, a.numel())
    return out


def transpose(x: Tensor) -> Tensor:
    out = x.new_empty(x.mT.shape)
    _transpose[lambda meta: tuple(triton.cdiv(size, meta["BLOCK"]) for size in x.shape)](x, out, *x.shape)
    return out


def trilinear(feats: Tensor, points: Tensor) -> Tensor:
    count, _, features = feats.shape
    out, width = feats.new_empty(count, features), triton.next_power_of_2(features)
    _trilinear[lambda meta: (triton.cdiv(count * width, meta["BLOCK"]),)](feats, points, out, count, features, width)
    return out


def along_rows(kind: str, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    out = torch.empty_like(x)
    _rows[(len(x),)](x, weight, bias, out, x.shape[1], kind, triton.next_power_of_2(x.shape[1]))
    return out
