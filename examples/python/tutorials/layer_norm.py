"""Layer normalisation and its gradients. Each block sums the weights' gradients over its rows, and adds that once."""

import torch

import tegula.language as tg


def normalised(x, eps):
    """Also returns the reciprocal of the standard deviation."""
    x = x.to(tg.f32)
    centred = x - x.sum() / len(x)
    scale = tg.rsqrt(tg.sum(centred**2) / len(x) + eps)
    return centred * scale, scale


@tg.kernel
def layer_norm(x, weight, bias, y, eps=1e-5):
    row = tg.grid(x.size(0))
    unit, _ = normalised(tg.load(tg.whole(x[row])), eps)
    tg.store(tg.whole(y[row]), unit * tg.load(tg.whole(weight)) + tg.load(tg.whole(bias)))


@tg.kernel
def layer_norm_backward(x, weight, dy, dx, dweight, dbias, eps, rows=16):
    first = tg.grid(tg.ceil_div(x.size(0), rows)) * rows
    w = tg.load(tg.whole(weight))
    dw, db = tg.zeros(w.shape), tg.zeros(w.shape)
    for row in range(first, min(first + rows, x.size(0))):
        unit, scale = normalised(tg.load(tg.whole(x[row])).fill(0), eps)
        above = tg.load(tg.whole(dy[row])).fill(0).to(tg.f32)
        g = above * w
        tg.store(tg.whole(dx[row]), (g - (g.sum() + unit * tg.sum(g * unit)) / len(g)) * scale)
        dw += above * unit
        db += above
    tg.atomic_add(tg.whole(dweight), dw)
    tg.atomic_add(tg.whole(dbias), db)


@layer_norm.backward
def _(grad, x, weight, eps):
    layer_norm_backward(x, weight, grad.y, grad.x, grad.weight, grad.bias, eps)


def main(device: str) -> None:
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((70, 300), 300, 300)]
    y, above = torch.empty(70, 300, device=device), torch.randn(70, 300, device=device)
    layer_norm(*inputs, y)
    x, weight, bias = (each.double() for each in inputs)
    expected = torch.nn.functional.layer_norm(x, (300,), weight, bias)
    torch.testing.assert_close(y, expected.float())
    gradients = torch.autograd.grad(expected, inputs, above.double())
    torch.testing.assert_close(torch.autograd.grad(y, inputs, above), gradients, atol=1e-4, rtol=1e-4)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
