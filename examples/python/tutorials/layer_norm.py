"""Layer normalisation. The derived kernel sums the weights' gradients in registers, with no atomics."""

import torch

import tegula.language as tg


@tg.kernel
def layer_norm(x, weight, bias, y, eps=1e-5):
    row = tg.grid(x.size(0))
    values = tg.load(tg.whole(x[row])).to(tg.f32)
    centred = values - values.sum() / len(values)
    unit = centred * tg.rsqrt(tg.sum(centred**2) / len(values) + eps)
    tg.store(tg.whole(y[row]), unit * tg.load(tg.whole(weight)) + tg.load(tg.whole(bias)))


def main(device: str) -> None:
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((70, 300), 300, 300)]
    y, above = torch.empty(70, 300, device=device), torch.randn(70, 300, device=device)
    print(layer_norm.explain(*inputs, y, backward=True))
    layer_norm(*inputs, y)
    x, weight, bias = (each.double() for each in inputs)
    expected = torch.nn.functional.layer_norm(x, (300,), weight, bias)
    torch.testing.assert_close(y, expected.float())
    gradients = torch.autograd.grad(expected, inputs, above.double())
    torch.testing.assert_close(torch.autograd.grad(y, inputs, above), gradients, atol=1e-4, rtol=1e-4)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
