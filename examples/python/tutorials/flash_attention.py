"""Attention that never holds the whole matrix of scores. The tensors are (B,H,S,D), of any length S."""

import math

import torch

import tegula.language as tg


class RunningSoftmax:
    """softmax(scores) @ values, for scores and values that come a tile at a time. A loop carries its tiles."""

    def __init__(self, rows, width):
        self.top, self.total, self.acc = tg.full((rows, 1), -1e30), tg.zeros((rows, 1)), tg.zeros((rows, width))

    def add(self, scores, values):
        top = tg.maximum(self.top, scores.max(axis=1, keepdims=True))
        p, fade = tg.exp(scores - top), tg.exp(self.top - top)
        self.total = self.total * fade + p.sum(axis=1, keepdims=True)
        self.acc = self.acc * fade + p.to(values.dtype) @ values
        self.top = top


@tg.kernel
def attention(q, k, v, out, causal=False, m=128, n=128):
    assert q.shape == k.shape == v.shape == out.shape
    depth = q.constant_size(3)
    b, h, i = tg.grid(q.size(0), q.size(1), tg.ceil_div(q.size(2), m), fast_math=True)
    K, V = k[b, h].tiles(n, depth), v[b, h].tiles(n, depth)
    queries = tg.load(q[b, h].tile((m, depth), (i, 0)))
    softmax = RunningSoftmax(m, depth)
    for j in range(tg.ceil_div((i + 1) * m, n) if causal else K.count(0)):
        scores = queries @ tg.load(K[j, 0]).T * depth**-0.5
        if causal:
            scores = tg.where(i * m + tg.arange(m)[:, None] >= j * n + tg.arange(n), scores, -math.inf)
        softmax.add(scores, tg.load(V[j, 0]))
    tg.store(out[b, h].tile((m, depth), (i, 0)), softmax.acc / softmax.total)


def main(device: str) -> None:
    q, k, v, out = (torch.randn(2, 3, 200, 64, device=device).half() for _ in range(4))
    for causal in (False, True):
        attention(q, k, v, out, causal)
        doubles = q.double(), k.double(), v.double()
        expected = torch.nn.functional.scaled_dot_product_attention(*doubles, is_causal=causal)
        torch.testing.assert_close(out.double(), expected, atol=3e-3, rtol=3e-3)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
