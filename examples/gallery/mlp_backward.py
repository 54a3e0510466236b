"""The backward pass of a fused MLP with ReLU and no biases. mlp_backward.cpp describes the arguments."""

import tegula.language as tg


@tg.kernel
def backward(x, first, hidden, last, dy, dx, dfirst, dhidden, dlast, rows: int, steps: int):
    inputs, layers = x.constant_size(1), range(hidden.constant_size(0))
    X, DX, DY = x.tiles(rows, inputs), dx.tiles(rows, inputs), dy.tiles(rows, dy.constant_size(1))
    b = tg.grid(tg.ceil_div(X.count(0), steps))
    w = [tg.load(tg.whole(each)) for each in (first, *(hidden[layer] for layer in layers), last)]
    dw = [tg.zeros(weights.shape) for weights in w]
    for i in range(b * steps, min(b * steps + steps, X.count(0))):
        a = [tg.load(X[i, 0])]
        for weights in w[:-1]:
            a.append(tg.maximum(a[-1] @ weights.T, 0).to(tg.f16))
        g = tg.load(DY[i, 0])
        for layer in reversed(range(len(w))):
            dw[layer] += g.T @ a[layer]
            g = (tg.where(a[layer] > 0, g @ w[layer], 0) if layer > 0 else g @ w[layer]).to(tg.f16)
        tg.store(DX[i, 0], g)
    for target, total in zip((dfirst, *(dhidden[layer] for layer in layers), dlast), dw, strict=True):
        tg.atomic_add(tg.whole(target), total)
