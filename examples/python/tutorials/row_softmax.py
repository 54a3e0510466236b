"""A softmax that reads and writes each row once, with a backward pass of its own, under torch.compile."""

import torch

import tegula.language as tg


@tg.kernel
def softmax(x, y):
    row = tg.grid(x.size(0))
    values = tg.load(tg.whole(x[row])).to(tg.f32)
    e = tg.exp(values - values.max())
    tg.store(tg.whole(y[row]), e / e.sum())


@tg.kernel
def softmax_backward(y, dy, dx):
    row = tg.grid(y.size(0))
    p, g = tg.load(tg.whole(y[row])).to(tg.f32), tg.load(tg.whole(dy[row]))
    tg.store(tg.whole(dx[row]), p * (g - tg.sum(p * g)))


@softmax.backward
def _(grad, y):
    softmax_backward(y, grad.y, grad.x)


def row_softmax(x):
    y = torch.empty_like(x)
    softmax(x, y)
    return y


def main(device: str, backend: str = "inductor") -> None:
    x, above = torch.randn(37, 781, device=device, requires_grad=True), torch.randn(37, 781, device=device)
    expected = x.double().softmax(1)
    for function in (row_softmax, torch.compile(row_softmax, fullgraph=True, backend=backend)):
        y = function(x)
        torch.testing.assert_close(y, expected.float())
        gradient = torch.autograd.grad(expected, x, above.double(), retain_graph=True)
        torch.testing.assert_close(torch.autograd.grad(y, x, above), gradient)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
