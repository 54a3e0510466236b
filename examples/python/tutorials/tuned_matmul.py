"""A matrix product with a fused activation, whose tiles and pipeline are chosen by timing."""

import torch

import tegula.language as tg


def leaky_relu(x):
    return tg.where(x >= 0, x, 0.01 * x)


@tg.tune(m=[64, 128], n=[128, 256], stages=[3, 4])
@tg.kernel
def matmul(a, b, c, activation=None, m=128, n=256, k=64):
    assert a.size(1) == b.size(0)
    assert c.shape == (a.size(0), b.size(1))
    A, B, C = a.tiles(m, k), b.tiles(k, n), c.tiles(m, n)
    i, j = tg.grid(C)
    acc = tg.zeros((m, n), tg.f32)
    for step in range(A.count(1)):  # on the device, since the bound is a tile
        acc += tg.load(A[i, step]) @ tg.load(B[step, j])
    tg.store(C[i, j], activation(acc) if activation else acc)


def main(device: str) -> None:
    a, b, c = (torch.randn(shape, device=device).half() for shape in ((300, 520), (520, 200), (300, 200)))
    matmul(a, b, c, activation=leaky_relu)
    torch.testing.assert_close(c, torch.nn.functional.leaky_relu(a.double() @ b.double()).half())
    print(matmul.best(a, b, c, activation=leaky_relu))


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
