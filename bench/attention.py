"""Times attention and its gradients beside cuDNN, decoding beside a copy, and two examples beside FlexAttention."""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from timing import rested_times
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tegula
import tegula.torch as T

Work = Callable[[], Tensor]
# Gives the scores from the scaled products, and the queries' and keys' positions.
Rule = Callable[[Tensor, Tensor, Tensor], Tensor]


# The figures beside cuDNN, for chart.py.
figures: list[dict[str, object]] = []


def name_of(batch: int, length: int, depth: int, causal: bool) -> str:
    return f"B={batch} S={length} D={depth}{' causal' * causal}"


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def check(work: Work, q: Tensor, k: Tensor, v: Tensor, rule: Rule) -> None:
    """The first and the last head, against f64."""
    result = work()
    queries, keys = torch.arange(q.shape[2], device="cuda")[:, None], torch.arange(k.shape[2], device="cuda")
    for head in (0, -1):
        products = q[head, head].double() @ k[head, head].double().T * q.shape[3] ** -0.5
        expected = rule(products, queries, keys).softmax(1) @ v[head, head].double()
        if not (result[head, head] - expected).norm() < 0.01 * expected.norm():
            raise SystemExit("a result is wrong")


def beside_cudnn(batch: int, length: int, depth: int, causal: bool) -> str:
    q, k, v = (noise(batch, 32, length, depth) for _ in range(3))

    def theirs() -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    ours = partial(T.attention, q, k, v, is_causal=causal)
    for work in (ours, theirs):
        check(work, q, k, v, lambda s, query, key: s.masked_fill(key > query, -torch.inf) if causal else s)
    operations = (2 if causal else 4) * q.numel() * length
    own, peer = rested_times(max(2, int(2e12 / operations)), ours, theirs)
    figures.append({"name": "attention " + name_of(batch, length, depth, causal), "tegula_us": own, "cudnn_us": peer})
    return f"{own:8.1f} us  {operations / own / 1e6:4.0f} TFLOP/s  {peer / own:.3f} of cuDNN"


def training(depth: int, causal: bool) -> str:
    """The forward and the backward pass together, through autograd."""
    q, k, v, above = (noise(4, 32, 4096, depth) for _ in range(4))

    def gradients(attend: Callable[..., Tensor], *tensors: Tensor) -> tuple[Tensor, ...]:
        *inputs, g = tensors
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(attend(*leaves, is_causal=causal), leaves, g)

    def theirs() -> tuple[Tensor, ...]:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return gradients(F.scaled_dot_product_attention, q, k, v, above)

    ours = partial(gradients, T.attention, q, k, v, above)
    expected = gradients(F.scaled_dot_product_attention, *(x[-1, -1].double() for x in (q, k, v, above)))
    for work in (ours, theirs):
        for found, wanted in zip(work(), expected, strict=True):
            if not (found[-1, -1] - wanted).norm() < 0.01 * wanted.norm():
                raise SystemExit("a gradient is wrong")
    own, peer = rested_times(2, ours, theirs)
    operations = (7 if causal else 14) * q.numel() * 4096
    return f"{own:8.1f} us  {operations / own / 1e6:4.0f} TFLOP/s  {peer / own:.3f} of cuDNN"


def decoding() -> str:
    q, k, v = noise(8, 32, 1, 128), noise(8, 8, 32768, 128), noise(8, 8, 32768, 128)
    ours = partial(T.attention, q, k, v, enable_gqa=True)
    check(ours, q, k, v, lambda s, query, key: s)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    ours()
    extra, target = torch.cuda.max_memory_allocated() - before, torch.empty_like(k)
    # In a graph, copy_ would go to the slower copy engine.
    own, copy = rested_times(4, ours, lambda: torch.neg(k, out=target))
    return (
        f"{own:8.1f} us  {2 * k.nbytes / own / 1e3:4.0f} GB/s     {copy / own:.3f} of a copy, {extra} bytes allocated"
    )


def beside_flex(name: str) -> str:
    q, k, v, out = (noise(4, 32, 4096, 128) for _ in range(4))
    kernels, flex = tegula.load(Path(__file__).parent / "kernels/attention.cpp"), torch.compile(flex_attention)
    cap, window, caps = 50.0, 1024, name == "soft_capping"

    def capped(s: Tensor, *positions: Tensor) -> Tensor:
        return cap * torch.tanh(s / cap)

    def is_near(b: object, h: object, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key < window)

    def windowed(s: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return s.masked_fill(~is_near(0, 0, query, key), -torch.inf)

    def ours() -> Tensor:
        getattr(kernels, name)(q, k, v, out, 128**-0.5, cap if caps else window)
        return out

    options = {"score_mod": capped} if caps else {"block_mask": create_block_mask(is_near, None, None, 4096, 4096)}
    theirs = partial(flex, q, k, v, **options)
    for work in (ours, theirs):
        check(work, q, k, v, capped if caps else windowed)
    own, peer = rested_times(2, ours, theirs)
    return f"{own:8.1f} us                {peer / own:.3f} of FlexAttention"


def all_cases() -> Iterator[tuple[str, Callable[[], str]]]:
    for batch, length, depth in (
        (4, 4096, 128),
        (16, 1024, 128),
        (1, 16384, 128),
        (4, 4096, 64),
        (4, 4096, 96),
        (2, 4096, 256),
    ):
        for causal in (False, True):
            yield name_of(batch, length, depth, causal), partial(beside_cudnn, batch, length, depth, causal)
    for depth in (128, 64):
        for causal in (False, True):
            yield f"training D={depth}{' causal' * causal}", partial(training, depth, causal)
    yield "decoding", decoding
    for name in ("soft_capping", "sliding_window"):
        yield name, partial(beside_flex, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="runs the cases whose names contain it")
    parser.add_argument("--json", type=Path, help="also writes the figures beside cuDNN to this file")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, "and cuDNN", torch.backends.cudnn.version())
    for name, measure in all_cases():
        if options.filter in name:
            print(f"{name:28}{measure()}", flush=True)
    if options.json:
        options.json.write_text(
            json.dumps({"card": torch.cuda.get_device_name(), "attention": figures}, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
