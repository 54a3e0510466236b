"""Attention that never holds the whole matrix of scores. The tensors are (B,H,S,D), of any length S."""

import math

import torch

import tegula.language as tg


@tg.kernel
def attention(q, k, v, out, causal=False, m=128, n=128):
    assert q.shape == k.shape == v.shape == out.shape
    depth = q.constant_size(3)
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), m), fast_math=True)
    K, V = k[b, h].tiles(n, depth), v[b, h].tiles(n, depth)
    queries = tg.load(q[b, h].tile((m, depth), (i, 0)))
    softmax = tg.OnlineSoftmax(m, depth, scale=depth**-0.5)
    for j in range(tg.ceil_div((i + 1) * m, n) if causal else K.count(0)):
        scores = queries @ tg.load(K[j, 0]).T
        if causal:
            scores = tg.where(i * m + tg.arange(m)[:, None] >= j * n + tg.arange(n), scores, -math.inf)
        softmax.add(scores, tg.load(V[j, 0]))
    tg.store(out[b, h].tile((m, depth), (i, 0)), softmax.result())


def main(device: str) -> None:
    q, k, v, out = (torch.randn(2, 3, 200, 64, device=device).half() for _ in range(4))
    for causal in (False, True):
        attention(q, k, v, out, causal)
        doubles = q.double(), k.double(), v.double()
        expected = torch.nn.functional.scaled_dot_product_attention(*doubles, is_causal=causal)
        torch.testing.assert_close(out.double(), expected, atol=3e-3, rtol=3e-3)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
