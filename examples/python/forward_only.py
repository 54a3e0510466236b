"""Forward kernels, whose gradients the compiler derives. bench/gradients.py times those."""

import tegula.language as tg


@tg.kernel
def rms_norm(x, weight, y, eps=1e-5):
    row = tg.grid(x.size(0))
    values = tg.load(tg.whole(x[row])).to(tg.f32)
    scale = tg.rsqrt(tg.sum(values * values) / len(values) + eps)
    tg.store(tg.whole(y[row]), values * scale * tg.load(tg.whole(weight)))


@tg.kernel
def mlp(x, first, hidden, last, y, rows=128):
    """With ReLU and no biases. `hidden` has a square matrix for each layer between the first and the last."""
    X, Y = x.tiles(rows, x.constant_size(1)), y.tiles(rows, y.constant_size(1))
    i = tg.grid(X.count(0))
    a = tg.load(X[i, 0])
    for weights in (first, *(hidden[layer] for layer in range(hidden.constant_size(0)))):
        a = tg.maximum(a @ tg.load(tg.whole(weights)).T, 0).to(x.dtype)
    Y[i, 0] = a @ tg.load(tg.whole(last)).T


@tg.kernel
def matmul(a, b, c, m=128, n=256, k=64):
    A, B, C = a.tiles(m, k), b.tiles(k, n), c.tiles(m, n)
    i, j = tg.grid(C)
    acc = tg.zeros((m, n), tg.f32)
    for step in range(A.count(1)):
        acc += tg.load(A[i, step]) @ tg.load(B[step, j])
    tg.store(C[i, j], acc)
