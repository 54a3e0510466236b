"""A softmax that reads and writes each row once, and its derived gradient, under torch.compile."""

import torch

import tegula.language as tg


@tg.kernel
def softmax(x, y):
    row = tg.grid(x.size(0))
    values = tg.load(tg.whole(x[row])).to(tg.f32)
    e = tg.exp(values - values.max())
    tg.store(tg.whole(y[row]), e / e.sum())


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
