"""Triton kernels for the gallery's jobs, in the same plain style. They assume whole tiles."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

jit: Callable[[Callable[..., Any]], Any] = triton.jit


@jit
def _block(start: tl.tensor, row: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """Rows of a dense matrix."""
    return start + (row + tl.arange(0, ROWS))[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@jit
def _silu_times(x: tl.tensor, y: tl.tensor, N: tl.constexpr) -> None:
    row, at = tl.program_id(1), tl.program_id(0) * 2048 + tl.arange(0, 2048)
    gate = tl.load(x + row * 2 * N + at).to(tl.float32)
    tl.store(y + row * N + at, gate * tl.sigmoid(gate) * tl.load(x + row * 2 * N + N + at))


def silu_times(x: Tensor) -> Tensor:
    y = x.new_empty(len(x), x.shape[1] // 2)
    _silu_times[y.shape[1] // 2048, len(y)](x, y, y.shape[1])
    return y


@jit
def _experts(
    x: tl.tensor,
    w: tl.tensor,
    slots: tl.tensor,
    experts: tl.tensor,
    gates: tl.tensor,
    y: tl.tensor,
    count: tl.tensor,
    TOP: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    slot = tl.load(slots + tl.program_id(1) * 128 + tl.arange(0, 128))[:, None]
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    w += tl.load(experts + tl.program_id(1)) * N * K
    acc = tl.zeros((128, BN), tl.float32)
    for k in range(0, K, BK):
        depth = k + tl.arange(0, BK)
        rows = tl.load(x + slot // TOP * K + depth, slot < count, 0)
        acc = tl.dot(rows, tl.load(w + columns[:, None] * K + depth).T, acc)
    tl.store(y + slot * N + columns, acc * tl.load(gates + slot, slot < count, 0), slot < count)


def experts(
    x: Tensor, w: Tensor, slots: Tensor, owners: Tensor, gates: Tensor, n: int, k: int, stages: int
) -> list[Tensor]:
    y = x.new_empty(len(gates), w.shape[1])
    sizes = len(gates), len(gates) // len(x), *w.shape[1:]
    _experts[w.shape[1] // n, len(owners)](x, w, slots, owners, gates, y, *sizes, n, k, num_warps=8, num_stages=stages)
    return [y]


@jit
def _attend(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    parts: tl.tensor,
    lse: tl.tensor,
    pages: tl.tensor,
    H: tl.constexpr,
    G: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
    N: tl.constexpr,
    P: tl.constexpr,
) -> None:
    part, group, b = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    heads, is_real, d = group * (H // G) + tl.arange(0, 16), tl.arange(0, 16) < H // G, tl.arange(0, D)
    queries, length = tl.load(q + (b * H + heads[:, None]) * D + d, is_real[:, None], 0), tl.load(lengths + b)
    share = tl.cdiv(tl.cdiv(length, N), P)
    top, total, acc = tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32), tl.zeros((16, D), tl.float32)
    for j in range(part * share, tl.minimum((part + 1) * share, tl.cdiv(length, N))):
        position = j * N + tl.arange(0, N)
        at = ((tl.load(table + b * pages + position // PAGE) * G + group) * PAGE + position % PAGE)[:, None] * D + d
        scores = tl.dot(queries, tl.load(k + at).to(queries.dtype).T) * D**-0.5
        scores = tl.where(position[None, :] < length, scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        p, fade = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        acc = tl.dot(p.to(queries.dtype), tl.load(v + at).to(queries.dtype), acc * fade[:, None])
        top, total = higher, total * fade + tl.sum(p, 1)
    rows = (b * P + part) * H + heads
    tl.store(parts + rows[:, None] * D + d, acc / tl.maximum(total, 1e-30)[:, None], is_real[:, None])
    tl.store(lse + rows, top + tl.log(total), is_real)


@jit
def _join_parts(
    parts: tl.tensor, lse: tl.tensor, out: tl.tensor, P: tl.constexpr, H: tl.constexpr, D: tl.constexpr
) -> None:
    rows = (tl.program_id(1) * P + tl.arange(0, P)) * H + tl.program_id(0)
    exponents = tl.load(lse + rows)
    weights = tl.exp(exponents - tl.max(exponents))
    mixed = tl.sum(tl.load(parts + rows[:, None] * D + tl.arange(0, D)) * weights[:, None], 0) / tl.sum(weights)
    tl.store(out + (tl.program_id(1) * H + tl.program_id(0)) * D + tl.arange(0, D), mixed)


def paged_decode(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, n: int, count: int, warps: int, stages: int
) -> list[Tensor]:
    (batch, heads, depth), (_, groups, page, _) = q.shape, k.shape
    parts, lse = (q.new_empty(batch, count, heads, *rest, dtype=torch.float32) for rest in ([depth], []))
    sizes = table.shape[1], heads, groups, page, depth, n, count
    _attend[count, groups, batch](q, k, v, table, lengths, parts, lse, *sizes, num_warps=warps, num_stages=stages)
    _join_parts[heads, batch](parts, lse, out := torch.empty_like(q), count, heads, depth)
    return [out]


@jit
def _relu(x: tl.tensor) -> tl.tensor:
    return tl.maximum(x, 0.0).to(tl.float16)


@jit
def _mlp_backward(
    x: tl.tensor,
    first: tl.tensor,
    hidden: tl.tensor,
    last: tl.tensor,
    dy: tl.tensor,
    dx: tl.tensor,
    dfirst: tl.tensor,
    dhidden: tl.tensor,
    dlast: tl.tensor,
    ROWS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    w0, w1 = tl.load(_block(first, 0, 64, 32)), tl.load(_block(hidden, 0, 64, 64))
    w2, w3 = tl.load(_block(hidden, 64, 64, 64)), tl.load(_block(last, 0, 16, 64))
    d0, d1 = tl.zeros((64, 32), tl.float32), tl.zeros((64, 64), tl.float32)
    d2, d3 = tl.zeros((64, 64), tl.float32), tl.zeros((64, 16), tl.float32)
    for step in range(STEPS):
        row = (tl.program_id(0) * STEPS + step) * ROWS
        a0, g = tl.load(_block(x, row, ROWS, 32)), tl.load(_block(dy, row, ROWS, 16))
        a1 = _relu(tl.dot(a0, w0.T))
        a2 = _relu(tl.dot(a1, w1.T))
        a3 = _relu(tl.dot(a2, w2.T))
        d3 = tl.dot(a3.T, g, d3)
        g3 = tl.where(a3 > 0, tl.dot(g, w3), 0.0).to(tl.float16)
        d2 = tl.dot(g3.T, a2, d2)
        g2 = tl.where(a2 > 0, tl.dot(g3, w2), 0.0).to(tl.float16)
        d1 = tl.dot(g2.T, a1, d1)
        g1 = tl.where(a1 > 0, tl.dot(g2, w1), 0.0).to(tl.float16)
        d0 = tl.dot(g1.T, a0, d0)
        tl.store(_block(dx, row, ROWS, 32), tl.dot(g1, w0).to(tl.float16))
    tl.atomic_add(_block(dfirst, 0, 64, 32), d0, sem="relaxed")
    tl.atomic_add(_block(dhidden, 0, 64, 64), d1, sem="relaxed")
    tl.atomic_add(_block(dhidden, 64, 64, 64), d2, sem="relaxed")
    tl.atomic_add(_block(dlast, 0, 16, 64), d3.T, sem="relaxed")


def mlp_backward(x: Tensor, weights: Sequence[Tensor], dy: Tensor, rows: int) -> list[Tensor]:
    results = [torch.empty_like(x), *(torch.zeros_like(w, dtype=torch.float32) for w in weights)]
    _mlp_backward[(len(x) // 4096,)](x, *weights, dy, *results, rows, 4096 // rows)
    return results


@jit
def _then(a1: tl.tensor, x1: tl.tensor, a2: tl.tensor, x2: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return a1 * a2, x1 * a2 + x2


@jit
def _recurrence(
    a: tl.tensor, x: tl.tensor, h: tl.tensor, length: tl.tensor, D: tl.constexpr, N: tl.constexpr, W: tl.constexpr
) -> None:
    carried, steps = tl.zeros((W,), tl.float32), tl.arange(0, N)[:, None]
    for t in tl.range(0, length, N, num_stages=3):
        at = (tl.program_id(1) * length + t + steps) * D + tl.program_id(0) * W + tl.arange(0, W)
        factors, sums = tl.associative_scan((tl.load(a + at).to(tl.float32), tl.load(x + at).to(tl.float32)), 0, _then)
        sums += factors * carried[None, :]
        tl.store(h + at, sums)
        carried = tl.sum(tl.where(steps == N - 1, sums, 0), 0)


def recurrence(a: Tensor, x: Tensor, n: int, width: int, warps: int) -> list[Tensor]:
    _recurrence[x.shape[2] // width, len(x)](a, x, h := torch.empty_like(x), *x.shape[1:], n, width, num_warps=warps)
    return [h]


@jit
def _recurrence_of_rows(a: tl.tensor, x: tl.tensor, h: tl.tensor, length: tl.tensor, N: tl.constexpr) -> None:
    carried, steps = 0.0, tl.arange(0, N)
    for t in range(0, length, N):
        at = tl.program_id(0) * length + t + steps
        factors, sums = tl.associative_scan((tl.load(a + at).to(tl.float32), tl.load(x + at).to(tl.float32)), 0, _then)
        sums += factors * carried
        tl.store(h + at, sums)
        carried = tl.sum(tl.where(steps == N - 1, sums, 0))


def recurrence_of_rows(a: Tensor, x: Tensor, n: int, warps: int) -> list[Tensor]:
    """The tensors are (B,T,D), with a stride of 1 along T."""
    _recurrence_of_rows[(len(x) * x.shape[2],)](a, x, h := torch.empty_like(x), x.shape[1], n, num_warps=warps)
    return [h]


@jit
def _welford(
    count: tl.tensor, mean: tl.tensor, squares: tl.tensor, count2: tl.tensor, mean2: tl.tensor, squares2: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    share, gap = count2 / tl.maximum(count + count2, 1), mean2 - mean
    return count + count2, mean + gap * share, squares + squares2 + gap * gap * count * share


@jit
def _standardise(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at).to(tl.float32)
    _, mean, squares = tl.reduce((tl.full((N,), 1, tl.float32), row, tl.zeros((N,), tl.float32)), 0, _welford)
    tl.store(out + at, (row - mean) * tl.rsqrt(squares / N + 1e-5))


def standardise(x: Tensor, warps: int) -> list[Tensor]:
    _standardise[(len(x),)](x, out := torch.empty_like(x), x.shape[1], num_warps=warps)
    return [out]


@jit
def _sort(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, tl.sort(tl.load(x + at)))


def sort(x: Tensor, warps: int) -> list[Tensor]:
    _sort[(len(x),)](x, out := torch.empty_like(x), x.shape[1], num_warps=warps)
    return [out]


@jit
def _linear_attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, length: tl.tensor, D: tl.constexpr, N: tl.constexpr
) -> None:
    state, steps = tl.zeros((D, D), tl.float32), tl.arange(0, N)
    for t in range(0, length, N):
        row = tl.program_id(0) * length + t
        queries, keys = tl.load(_block(q, row, N, D)), tl.load(_block(k, row, N, D))
        values = tl.load(_block(v, row, N, D))
        scores = tl.where(steps[:, None] >= steps[None, :], tl.dot(queries, keys.T), 0.0).to(queries.dtype)
        tl.store(_block(out, row, N, D), tl.dot(scores, values, tl.dot(queries, state.to(queries.dtype))))
        state = tl.dot(keys.T, values, state)


def linear_attention(q: Tensor, k: Tensor, v: Tensor, chunk: int, warps: int, stages: int) -> list[Tensor]:
    out = torch.empty_like(v)
    _linear_attention[(len(q),)](q, k, v, out, *q.shape[1:], chunk, num_warps=warps, num_stages=stages)
    return [out]


@jit
def _top_k(
    x: tl.tensor, values: tl.tensor, indices: tl.tensor, N: tl.constexpr, K: tl.constexpr, R: tl.constexpr
) -> None:
    rows, at, ranks = tl.program_id(0) * R + tl.arange(0, R)[:, None], tl.arange(0, N), tl.arange(0, K)
    left, best, places = tl.load(x + rows * N + at), tl.zeros((R, K), tl.float32), tl.zeros((R, K), tl.int32)
    for rank in tl.static_range(K):
        value, place = tl.max(left, 1, return_indices=True)
        best, places = tl.where(ranks == rank, value[:, None], best), tl.where(ranks == rank, place[:, None], places)
        left = tl.where(at == place[:, None], float("-inf"), left)
    tl.store(values + rows * K + ranks, best)
    tl.store(indices + rows * K + ranks, places)


def top_k(x: Tensor, k: int, rows: int, warps: int) -> list[Tensor]:
    results = [x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int32)]
    _top_k[(len(x) // rows,)](x, *results, x.shape[1], k, rows, num_warps=warps)
    return results
