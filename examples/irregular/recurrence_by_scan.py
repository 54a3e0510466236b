"""h[t] = a[t] * h[t - 1] + x[t], as a scan. A run of steps is itself one such step, with another a and x."""

import tegula.language as tg


@tg.kernel
def recurrence_by_scan(a, x, h, steps: int, width: int):
    """The tensors are (B,T,D), with any strides. Each index takes `width` of the D channels, `steps` at a time."""
    b, j = tg.grid(x.size(0), tg.ceil_div(x.size(2), width))
    A, X, H = a[b].tiles(steps, width), x[b].tiles(steps, width), h[b].tiles(steps, width)
    state = tg.zeros((1, width))
    for t in range(X.count(0)):
        each = tg.load(A[t, j]).fill(1).to(tg.f32), tg.load(X[t, j]).fill(0).to(tg.f32)
        gain, offset = tg.scan(each, 0, (1, 0), lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]))
        states = gain * state + offset
        tg.store(H[t, j], states)
        state = states[-1:]
