"""The cases of gradients.py: a forward kernel, the same function in PyTorch, and hand-written gradients as peers."""

import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gallery_peers
import torch
from irregular_cases import by_cuda, composited, encoded, hash_grid_inputs, rays_of_samples
from stage import Stage, f16, f32
from timing import on_graph_stream
from torch import Tensor
from torch._functorch import config as functorch_config

Work = Callable[[], object]
Peers = dict[str, Work]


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
    peers: Callable[[Tensor], Peers] | None = None
    tolerance: float = 0.01
    # Takes from a tensor the part that the reference covers.
    sample: Callable[[Tensor], Tensor] = lambda x: x


def example(file: str, name: str) -> Any:
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / file))[name]


def leaves(*tensors: Tensor) -> list[Tensor]:
    return [x.requires_grad_() for x in tensors]


def by_rows(file: str, name: str, vectors: int, reference: Callable[..., Tensor], stage: Stage) -> Case:
    rows, width = stage.choose((37, 200), (32768, 4096))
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
    count = stage.choose(300, 1 << 21)
    x = stage.noise(count, 32, dtype=f16)
    weights = [stage.noise(*shape, dtype=f16, scale=1 / 6) for shape in ((64, 32), (2, 64, 64), (16, 64))]

    def reference(a: Tensor, first: Tensor, hidden: Tensor, last: Tensor) -> Tensor:
        for w in (first, *hidden):
            a = (a @ w.T).relu()
        return a @ last.T

    def peers(dy: Tensor) -> Peers:
        return {
            f"Triton's at {rows} rows": partial(gallery_peers.mlp_backward, x, weights, dy, rows) for rows in (64, 128)
        }

    # A ReLU whose input rounds to the other side of 0 changes a whole term.
    kernel, out = example("python/forward_only.py", "mlp"), stage.empty(count, 16, dtype=f16)
    return Case(kernel, leaves(x, *weights), out, reference, peers=peers, tolerance=0.06)


def matmul(stage: Stage) -> Case:
    size = stage.choose(200, 4096)
    a, b = leaves(stage.noise(size, size), stage.noise(size, size))
    kernel = example("python/forward_only.py", "matmul")
    return Case(
        kernel, [a, b], stage.empty(size, size), torch.matmul, [], lambda dc: {"cuBLAS": lambda: (dc @ b.T, a.T @ dc)}
    )


def composite(stage: Stage) -> Case:
    sigma, _, rgb, rays = inputs = rays_of_samples(stage)
    out, by_hand = stage.empty(len(rays), 4, dtype=f32), example("irregular/composite.py", "gradients")
    leaves(sigma, rgb)

    def peers(dout: Tensor) -> Peers:
        def into_zeros(launch: Callable[..., object], *rest: int) -> None:
            launch(*inputs, out, dout, torch.zeros_like(sigma), torch.zeros_like(rgb), *rest)

        in_cuda = partial(by_cuda, "composite_gradients", (len(rays) // 4,), (128,))
        return {"CUDA": partial(into_zeros, in_cuda), "the example's": partial(into_zeros, by_hand, 64)}

    return Case(example("irregular/composite.py", "composite"), inputs, out, composited, [64], peers)


def hash_grid(stage: Stage) -> Case:
    x, table, scales = hash_grid_inputs(stage, f32)
    (levels, rows, _), count = leaves(table)[0].shape, len(x)

    def peers(dout: Tensor) -> Peers:
        launch = partial(by_cuda, "hash_grid_gradients", (count // 256, levels), (256,))
        return {"CUDA": lambda: launch(x, dout, scales, torch.zeros_like(table), count, rows)}

    out = torch.empty_strided((count, levels, 2), (2, 2 * count, 1), device=stage.device)
    kernel = example("irregular/hash_grid.py", "hash_grid")
    return Case(kernel, [x, table, scales], out, lambda *given: encoded(*given).transpose(0, 1), [], peers)


def recurrence(stage: Stage) -> Case:
    shape = stage.choose((2, 40, 70), (64, 512, 2048))

    def reference(a: Tensor, x: Tensor) -> Tensor:
        states = [x[0]]
        for decay, term in zip(a[1:], x[1:], strict=True):
            states.append(decay * states[-1] + term)
        return torch.stack(states)

    inputs, kernel = (
        leaves(stage.noise(*shape).sigmoid(), stage.noise(*shape)),
        example("gallery/recurrence.py", "recurrence"),
    )
    return Case(kernel, inputs, stage.empty(*shape), reference, [64], sample=lambda x: x[-1])


def stencil(stage: Stage) -> Case:
    shape = stage.choose((19, 150), (8192, 8192))
    inputs = [*leaves(stage.noise(*shape, dtype=f32)), stage.noise(5, 5, dtype=f32)]

    def reference(u: Tensor, weights: Tensor) -> Tensor:
        return torch.conv2d(u[None], weights[None, None], padding=2)[0]

    def peers(dout: Tensor) -> Peers:
        return {"the forward kernel": partial(kernel, dout, inputs[1], torch.empty_like(dout), 32, 128)}

    kernel = example("irregular/stencils.py", "by_windows")
    return Case(kernel, inputs, stage.empty(*shape, dtype=f32), reference, [32, 128], peers)


def attention(variant: str, stage: Stage) -> Case:
    shape, window, cap = stage.choose(((1, 1, 200, 64), 70, 2.0), ((4, 32, 4096, 128), 1024, 50.0))
    inputs, length, scale = leaves(*(stage.noise(*shape) for _ in range(3))), shape[2], shape[3] ** -0.5
    file, name, rest = {
        "plain": ("attention_variants.py", "plain_attention", [scale]),
        "causal": ("python/tutorials/flash_attention.py", "attention", [True]),
        "window": ("attention_variants.py", "sliding_window", [scale, window]),
        "capped": ("attention_variants.py", "soft_capping", [scale, cap]),
    }[variant]
    has_mask, reach = variant in ("causal", "window"), window if variant == "window" else length

    def capped(scores: Tensor, *_: Tensor) -> Tensor:
        return cap * torch.tanh(scores / cap) if variant == "capped" else scores

    def sees(_b: object, _h: object, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key < reach) if variant == "window" else key <= query

    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores, positions = capped(q @ k.T * scale), torch.arange(length, device=stage.device)
        if has_mask:
            scores = scores.masked_fill(~sees(0, 0, positions[:, None], positions), -torch.inf)
        return scores.softmax(1) @ v

    def peers(dout: Tensor) -> Peers:
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        mask = create_block_mask(sees, None, None, length, length) if has_mask else None
        # Its backward pass runs many times, so it must not reuse the memory of what it has saved.
        with functorch_config.patch(donated_buffer=False), on_graph_stream():
            q, k, v = own = leaves(*(x.detach() for x in inputs))
            result = torch.compile(flex_attention)(q, k, v, capped if variant == "capped" else None, mask)
            found: Peers = {"FlexAttention": partial(torch.autograd.grad, result, own, dout, retain_graph=True)}
            found["FlexAttention"]()
        if variant in ("plain", "causal"):
            found["the gallery's"] = attention_by_hand(inputs, dout, has_mask)
        return found

    return Case(example(file, name), inputs, stage.empty(*shape), reference, rest, peers, sample=lambda x: x[-1, -1])


def attention_by_hand(inputs: list[Tensor], dout: Tensor, causal: bool) -> Work:
    q, k, v = (x.detach() for x in inputs)
    out, lse, *_ = torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, causal)
    row_deltas, gradients = (example("gallery/attention_backward.py", name) for name in ("row_deltas", "gradients"))
    lse = lse.view(q.shape[:3])

    def work() -> Tensor:
        delta, dq, dk, dv = torch.empty_like(lse), torch.zeros_like(q, dtype=f32), *map(torch.empty_like, (k, v))
        row_deltas(out, dout, delta)
        gradients(q, k, v, dout, lse, delta, dq, dk, dv, q.size(3) ** -0.5, causal, 64, 128)
        return dq.to(q.dtype)

    return work


def normalised(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.layer_norm(x, weight.shape, weight, bias)


CASES: dict[str, Callable[[Stage], Case]] = {
    "rms_norm": partial(by_rows, "forward_only.py", "rms_norm", 1, lambda x, w: torch.rms_norm(x, w.shape, w, 1e-5)),
    "layer_norm": partial(by_rows, "tutorials/layer_norm.py", "layer_norm", 2, normalised),
    "softmax": partial(by_rows, "tutorials/row_softmax.py", "softmax", 0, lambda x: x.softmax(1)),
    "trilinear": trilinear,
    "stencil": stencil,
    "hash_grid": hash_grid,
    "composite": composite,
    "recurrence": recurrence,
    "mlp": mlp,
    "matmul": matmul,
    **{f"attention_{name}": partial(attention, name) for name in ("plain", "causal", "window", "capped")},
}
