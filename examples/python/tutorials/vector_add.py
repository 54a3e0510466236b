"""A first kernel. There are no offsets and no masks: what lies past a tensor's end is absent, and stores skip it."""

import torch

import tegula.language as tg


@tg.kernel
def add(x, y, out, block=1024):
    assert x.shape == y.shape == out.shape
    X, Y, Out = x.tiles(block), y.tiles(block), out.tiles(block)
    i = tg.grid(Out)
    tg.store(Out[i], tg.load(X[i]) + tg.load(Y[i]))


def main(device: str) -> None:
    x, y, out = torch.randn(5000), torch.randn(5000), torch.empty(5000)
    add.simulate(x, y, out)  # the GPU's program, with every access checked
    print(add.explain(x, y, out))

    x, y, out = x.to(device), y.to(device), torch.empty(5000, device=device)
    add(x, y, out)  # where the tensors are
    torch.testing.assert_close(out, x + y)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
