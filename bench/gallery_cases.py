"""The cases of examples/gallery."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import gallery_peers as peers
import torch
import torch.nn.functional as F
from stage import Case, Results, Stage, bf16, e4m3, each, f16, f32
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    """The result and the log-sum-exp, in f64."""
    scores = q.double() @ k.double().mT * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v.double(), scores.logsumexp(-1)


def attention_backward(depth: int, causal: bool, stage: Stage) -> Case:
    shape = (*stage.choose((1, 1, 200), (4, 32, 4096)), depth)
    q, k, v, dout = (stage.noise(*shape) for _ in range(4))
    row_deltas, gradients = (stage.kernel("attention_backward", name) for name in ("row_deltas", "gradients"))
    if stage.is_small:
        out, lse = attention(q, k, v, causal)
        out, lse = out.to(bf16), lse.float()
    else:
        saved = torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, causal)
        out, lse = saved[0], saved[1].view(shape[:3])

    def reference() -> Results:
        queries, keys, values = (x[-1, -1].double().requires_grad_() for x in (q, k, v))
        result = attention(queries, keys, values, causal)[0]
        return torch.autograd.grad(result, (queries, keys, values), dout[-1, -1].double())

    def ours(m: int, n: int) -> Results:
        delta, dq, dk, dv = torch.empty_like(lse), stage.zeros(*shape), stage.empty(*shape), stage.empty(*shape)
        row_deltas(out, dout, delta)
        gradients(q, k, v, dout, lse, delta, dq, dk, dv, depth**-0.5, causal, m, n)
        return dq.to(bf16), dk, dv

    def by_cudnn() -> Any:
        backward = torch.ops.aten._scaled_dot_product_cudnn_attention_backward
        return backward(dout, q, k, v, *saved[:2], *saved[6:8], None, *saved[2:6], 0.0, causal)

    tiles = [(64, 128)] if depth > 64 else [(64, 128), (128, 128)]
    return Case(
        str(shape),
        reference,
        each("tiles", ours, *tiles),
        {"cuDNN": by_cudnn},
        lambda results: [x[-1, -1] for x in results],
    )


def block_fp8(stage: Stage) -> Case:
    rows, columns, depth = stage.choose((130, 256, 384), (4096, 7168, 7168))
    kernel, a, b = (
        stage.kernel("block_fp8"),
        stage.noise(rows, depth, dtype=e4m3),
        stage.noise(columns, depth, dtype=e4m3),
    )
    a_scales = (stage.noise(depth // 128, rows, dtype=f32).abs() + 0.1).T
    b_scales = stage.noise(columns // 128, depth // 128, dtype=f32).abs() + 0.1

    def reference() -> Results:
        left = a[-256:].double() * a_scales[-256:].repeat_interleave(128, 1)
        return [left @ (b.double() * b_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)).T]

    def ours(m: int, n: int, ping_pong: bool) -> Results:
        kernel(a, b, a_scales, b_scales, c := stage.empty(rows, columns), m, n, ping_pong)
        return [c]

    return Case(
        f"{rows} x {columns} x {depth}",
        reference,
        each("tiles and ping-pong", ours, (128, 128, False), (128, 256, False), (128, 256, True)),
        {"cuBLASLt": lambda: [torch._scaled_mm(a, b.T, a_scales, b_scales.T, out_dtype=bf16)]},
        lambda results: [results[0][-256:]],
    )


def dual_gemm(stage: Stage) -> Case:
    rows, columns, depth = stage.choose((130, 136, 192), (4096, 14336, 4096))
    kernel, x, w = stage.kernel("dual_gemm"), stage.noise(rows, depth), stage.noise(2 * columns, depth, scale=0.02)

    def reference() -> Results:
        gate, up = (x[-256:].double() @ w.double().T).chunk(2, 1)
        return [F.silu(gate) * up]

    def ours(*tiles: int) -> Results:
        kernel(x, w[:columns], w[columns:], y := stage.empty(rows, columns), *tiles)
        return [y]

    return Case(
        f"{rows} x {columns} x {depth}",
        reference,
        each("tiles", ours, (128, 128, 64)),
        {"cuBLAS, then Triton": lambda: [peers.silu_times(x @ w.T)]},
        lambda results: [results[0][-256:]],
    )


def experts_forward(stage: Stage) -> Case:
    tokens, count, top, columns, depth = stage.choose((100, 3, 2, 256, 128), (8192, 32, 4, 2048, 4096))
    kernel, x, gates = (
        stage.kernel("experts", "forward"),
        stage.noise(tokens, depth),
        stage.noise(tokens * top, dtype=f32),
    )
    w = stage.noise(count, columns, depth, scale=0.02)
    choices = torch.rand(tokens, count).topk(top, 1).indices.flatten()
    lists = [(choices == expert).nonzero()[:, 0] for expert in range(count)]
    padded = [F.pad(rows, (0, -len(rows) % 128), value=tokens * top) for rows in lists]
    slots = stage.indices(torch.cat(padded))
    experts = stage.indices([expert for expert, rows in enumerate(padded) for _ in range(len(rows) // 128)])
    last = lists[-1].to(stage.device)

    def ours(n: int, k: int) -> Results:
        kernel(x, w, slots, experts, gates, y := stage.empty(tokens * top, columns), top, 128, n, k)
        return [y]

    return Case(
        f"{tokens} tokens, {top} of {count} experts, N={columns} K={depth}",
        lambda: [x[last // top].double() @ w[-1].double().T * gates[last, None]],
        each("tiles", ours, (256, 64)),
        each("Triton", partial(peers.experts, x, w, slots, experts, gates), (256, 64, 4), (256, 64, 3)),
        lambda results: [results[0][last]],
    )


def experts_weight_gradients(stage: Stage) -> Case:
    count, most, columns, depth = stage.choose((2, 150, 136, 264), (32, 2048, 2048, 4096))
    # PyTorch's grouped product needs whole vectors of rows.
    bounds = [0, *accumulate((torch.randint(most // 16, most // 8, (count,)) * 8).tolist())]
    kernel, starts = stage.kernel("experts", "weight_gradients"), stage.indices(bounds)
    x, dy, ends = stage.noise(bounds[-1], depth), stage.noise(bounds[-1], columns), starts[1:].clone()

    def ours(*tiles: int) -> Results:
        kernel(x, dy, starts, dw := stage.empty(count, columns, depth), *tiles)
        return [dw]

    return Case(
        f"{bounds[-1]} rows, {count} experts, N={columns} K={depth}",
        lambda: [dy[: bounds[1]].double().T @ x[: bounds[1]].double()],
        each("tiles", ours, (128, 256, 64)),
        {"torch._grouped_mm": lambda: [torch._grouped_mm(dy.T, x, ends)]},
        lambda results: [results[0][0]],
    )


def paged_decode(page: int, dtype: torch.dtype, stage: Stage) -> Case:
    batch, heads, groups, depth, longest = stage.choose((2, 8, 2, 128, 384), (32, 32, 8, 128, 8192))
    attend, join_parts = (stage.kernel("paged_decode", name) for name in ("attend", "join_parts"))
    lengths = stage.indices(torch.randint(longest // 2, longest + 1, (batch,)))
    table = stage.indices(torch.randperm(batch * longest // page).view(batch, -1))
    q = stage.noise(batch, heads, depth)
    k, v = (stage.noise(table.numel(), groups, page, depth, dtype=dtype) for _ in range(2))

    def reference() -> Results:
        pages = (x.view(torch.uint8)[table[-1].long()].view(dtype).double() for x in (k, v))
        keys, values = (x.transpose(0, 1).flatten(1, 2)[:, : lengths[-1]] for x in pages)
        return [attention(q[-1].view(groups, -1, depth), keys, values, False)[0].view(heads, depth)]

    def ours(count: int) -> Results:
        parts, lse = stage.empty(batch, count, heads, depth, dtype=f32), stage.empty(batch, count, heads, dtype=f32)
        attend(q, k, v, table, lengths, parts, lse, depth**-0.5)
        join_parts(parts, lse, out := stage.empty(batch, heads, depth))
        return [out]

    return Case(
        f"B={batch}, {heads} heads in {groups} groups, up to {longest} keys",
        reference,
        each("parts", ours, (8,), (16,)),
        each(
            "Triton",
            partial(peers.paged_decode, q, k, v, table, lengths),
            (64, 8, 4, 3),
            (128, 8, 4, 2),
            (32, 16, 2, 3),
        ),
        lambda results: [results[0][-1]],
    )


def packed_attention(stage: Stage) -> Case:
    lengths, heads = stage.choose(([70, 200, 1], 1), ([4000, 1500, 3100, 700, 2300, 3900, 900, 2600], 32))
    bounds = [0, *accumulate(lengths)]
    kernel, starts = stage.kernel("packed_attention"), stage.indices(bounds)
    q, k, v = (stage.noise(bounds[-1], heads, 128) for _ in range(3))

    def reference() -> Results:
        return [torch.cat([attention(q[a:b, -1], k[a:b, -1], v[a:b, -1], True)[0] for a, b in pairwise(bounds)])]

    def ours(*tiles: int) -> Results:
        kernel(q, k, v, starts, out := stage.empty(*q.shape), 128**-0.5, max(lengths), *tiles)
        return [out]

    def by_cudnn() -> Results:
        sequences = ([x[None, a:b].transpose(1, 2) for x in (q, k, v)] for a, b in pairwise(bounds))
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return [F.scaled_dot_product_attention(a, b, c, is_causal=True)[0].transpose(0, 1) for a, b, c in sequences]

    return Case(
        f"{len(lengths)} sequences, {bounds[-1]} tokens, {heads} heads",
        reference,
        each("tiles", ours, (128, 128), (192, 128)),
        {"cuDNN on each sequence": by_cudnn},
        lambda results: [torch.cat(list(results))[:, -1]],
    )


def w4a16(rows: int, stage: Stage) -> Case:
    rows, columns, depth = stage.choose((min(rows, 130), 136, 512), (rows, 14336, 4096))
    kernel, x = stage.kernel("w4a16"), stage.noise(rows, depth)
    scales, nibbles = (
        stage.noise(columns, depth // 128, scale=0.01),
        torch.randint(16, (columns, depth), device=stage.device),
    )
    w = ((nibbles - 8).view(columns, -1, 128) * scales[..., None]).view(columns, depth)
    # With few rows, the weights are all the traffic, so each call goes through more of them than L2 can hold.
    layers = stage.choose(1, 6 if rows < 128 else 1)
    packed = [(nibbles[:, 0::2] | nibbles[:, 1::2] << 4).byte() for _ in range(layers)]
    dense = [w.clone() for _ in range(layers)]

    def ours(*tiles: int) -> Results:
        results = [stage.empty(rows, columns) for _ in packed]
        for weights, y in zip(packed, results, strict=True):
            kernel(x, weights, scales, y, *tiles)
        return results

    return Case(
        f"{layers} x {rows} x {columns} x {depth}",
        lambda: [x[-256:].double() @ w.double().T],
        each("tiles", ours, *([(16, 64, 256), (16, 64, 128)] if rows < 128 else [(256, 128, 128)])),
        {"cuBLAS in bf16": lambda: [x @ weights.T for weights in dense]},
        lambda results: [results[0][-256:]],
        calls=20 if rows < 128 else 3,
    )


def mlp_backward(stage: Stage) -> Case:
    count, kernel = stage.choose(300, 1 << 21), stage.kernel("mlp_backward", "backward")
    x, dy = stage.noise(count, 32, dtype=f16), stage.noise(count, 16, dtype=f16, scale=1 / 64)
    weights = [stage.noise(*shape, dtype=f16, scale=1 / 6) for shape in ((64, 32), (2, 64, 64), (16, 64))]

    def reference() -> Results:
        leaves = [tensor.double().requires_grad_() for tensor in (x, *weights)]
        a, first, hidden, last = leaves
        for w in (first, *hidden):
            a = (a @ w.T).relu()
        return torch.autograd.grad(a @ last.T, leaves, dy.double())

    def ours(rows: int) -> Results:
        results = [stage.empty(count, 32, dtype=f16), *(stage.zeros(*w.shape) for w in weights)]
        kernel(x, *weights, dy, *results, rows, 4096 // rows)
        return results

    # A ReLU whose input rounds to the other side of 0 changes a whole term.
    return Case(
        f"{count} rows",
        reference,
        each("rows", ours, (64,), (128,)),
        each("Triton", partial(peers.mlp_backward, x, weights, dy), (64,), (128,)),
        tolerance=0.06,
    )


def exact_recurrence(a: Tensor, x: Tensor) -> Results:
    """Of the last sequence's last channels."""
    factors, h = a[-1, :, -64:].double().cpu(), x[-1, :, -64:].double().cpu()
    for t in range(1, len(h)):
        h[t] += factors[t] * h[t - 1]
    return [h.to(x.device)]


def recurrence(stage: Stage) -> Case:
    shape = stage.choose((1, 70, 72), (8, 4096, 2048))
    kernel, x, a = stage.kernel("recurrence"), stage.noise(*shape), (stage.noise(*shape) + 2).sigmoid()

    def ours(width: int) -> Results:
        kernel(a, x, h := stage.empty(*shape), width)
        return [h]

    return Case(
        str(shape),
        partial(exact_recurrence, a, x),
        each("width", ours, (64,), (32,)),
        each("Triton's scan", partial(peers.recurrence, a, x), (64, 64, 4), (128, 32, 4), (64, 32, 2)),
        lambda results: [results[0][-1, :, -64:]],
    )


def convolution(stage: Stage) -> Case:
    batch, height, width, channels = stage.choose((1, 10, 20, 72), (64, 64, 64, 256))
    kernel, x = stage.kernel("convolution"), stage.noise(batch, height, width, channels)
    w = stage.noise(channels, 3, 3, channels, scale=0.02)

    def by_torch(x: Tensor, w: Tensor) -> Results:
        return [F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)]

    def ours(*tiles: int) -> Results:
        kernel(x, w, y := stage.empty(*x.shape), *tiles)
        return [y]

    return Case(
        f"{tuple(x.shape)}",
        lambda: by_torch(x[-1:].double(), w.double()),
        each("tiles", ours, (256, 64)),
        {"cuDNN": partial(by_torch, x, w)},
        lambda results: [results[0][-1:]],
    )


def linear_attention(stage: Stage) -> Case:
    shape = stage.choose((1, 150, 128), (264, 4096, 128))
    kernel, (q, k, v) = stage.kernel("linear_attention"), (stage.noise(*shape) for _ in range(3))

    def ours(chunk: int) -> Results:
        kernel(q, k, v, out := stage.empty(*shape), chunk)
        return [out]

    return Case(
        str(shape),
        lambda: [(q[-1].double() @ k[-1].double().T).tril() @ v[-1].double()],
        each("chunk", ours, (64,), (128,)),
        each("Triton", partial(peers.linear_attention, q, k, v), (64, 8, 3), (64, 4, 2)),
        lambda results: [results[0][-1]],
    )


CASES: dict[str, Callable[[Stage], Case]] = {
    "attention_backward_128": partial(attention_backward, 128, False),
    "attention_backward_128_causal": partial(attention_backward, 128, True),
    "attention_backward_64": partial(attention_backward, 64, False),
    "attention_backward_64_causal": partial(attention_backward, 64, True),
    "block_fp8": block_fp8,
    "dual_gemm": dual_gemm,
    "experts_forward": experts_forward,
    "experts_weight_gradients": experts_weight_gradients,
    "packed_attention": packed_attention,
    "paged_decode_16": partial(paged_decode, 16, bf16),
    "paged_decode_64_fp8": partial(paged_decode, 64, e4m3),
    "w4a16_4096": partial(w4a16, 4096),
    "w4a16_16": partial(w4a16, 16),
    "mlp_backward": mlp_backward,
    "recurrence": recurrence,
    "convolution": convolution,
    "linear_attention": linear_attention,
}
