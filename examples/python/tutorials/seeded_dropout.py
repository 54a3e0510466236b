"""Dropout that stores no mask: the same seed gives the same mask again, also in the derived gradient."""

import torch

import tegula.language as tg


@tg.kernel
def dropout(x, y, p, seed: tg.Tile, block=1024):
    X, Y = x.reshape(-1).tiles(block), y.reshape(-1).tiles(block)
    i = tg.grid(Y)
    is_kept = tg.random_uniform(seed, i * block + tg.arange(block)) >= p
    tg.store(Y[i], tg.where(is_kept, tg.load(X[i]) / (1 - p), 0))


def main(device: str) -> None:
    x = torch.rand(100, 100, device=device).add_(1).requires_grad_()
    y, again, other = (torch.empty(100, 100, device=device) for _ in range(3))
    for out, seed in ((y, 1), (again, 1), (other, 2)):
        dropout(x, out, 0.25, seed)
    assert torch.equal(y, again)
    assert not torch.equal(y, other)
    assert 0.23 < (y == 0).double().mean() < 0.27
    torch.testing.assert_close(y, torch.where(y != 0, x / 0.75, 0))
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], (y != 0) / 0.75)


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
