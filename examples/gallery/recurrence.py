"""h[t] = a[t] * h[t - 1] + x[t], as a plain loop over time. The tensors are (B,T,D)."""

import tegula.language as tg


@tg.kernel
def recurrence(a, x, h, width: int):
    b, j = tg.grid(x.size(0), tg.ceil_div(x.size(2), width), threads=32)
    A, X, H = a[b].tiles(1, width), x[b].tiles(1, width), h[b].tiles(1, width)
    state = tg.zeros((1, width))
    for t in range(x.size(1)):
        state = tg.load(A[t, j]).fill(1).to(tg.f32) * state + tg.load(X[t, j]).fill(0).to(tg.f32)
        tg.store(H[t, j], state)
