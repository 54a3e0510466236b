"""One small call of each differentiable function in tegula.torch, and PyTorch's own function to hold it to."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

import tegula.torch as T

needs_jit = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")


def plain_trilinear(feats, points):
    u, v, w = (torch.stack([1 - t, t], 1) for t in ((points + 1) / 2).unbind(1))
    return torch.einsum("ni,nj,nk,nijkf->nf", u, v, w, feats.unflatten(1, (2, 2, 2)))


# Tegula's function, PyTorch's, and the shapes of the arguments.
CASES = {
    "add": (T.add, torch.add, [(3, 1, 5), (4, 1)]),
    "transpose": (T.transpose, lambda x: x.mT, [(2, 3, 5)]),
    "trilinear": (T.trilinear, plain_trilinear, [(5, 8, 3), (5, 3)]),
    "softmax": (partial(T.softmax, dim=1), partial(torch.softmax, dim=1), [(2, 5, 3)]),
    "cumsum": (partial(T.cumsum, dim=-1), partial(torch.cumsum, dim=-1), [(3, 7)]),
    "rms_norm": (lambda x, w: T.rms_norm(x, (7,), w, 1e-3), lambda x, w: F.rms_norm(x, (7,), w, 1e-3), [(3, 7), (7,)]),
    "layer_norm": (
        lambda x, *p: T.layer_norm(x, (2, 3), *p),
        lambda x, *p: F.layer_norm(x, (2, 3), *p),
        [(4, 2, 3), (2, 3), (2, 3)],
    ),
    "matmul": (T.matmul, torch.matmul, [(2, 3, 4), (4, 5)]),
    "grid_sample": (T.grid_sample, partial(F.grid_sample, align_corners=False), [(2, 3, 4, 5), (2, 3, 2, 2)]),
}


def arguments(shapes, device, dtype=torch.float64):
    return [(2.4 * torch.rand(shape, device=device, dtype=dtype) - 1.2).requires_grad_() for shape in shapes]


def assert_same_with_gradients(ours, theirs, inputs, tolerance=1e-9):
    exact = [x.detach().double().requires_grad_() for x in inputs]
    result, expected = ours(*inputs), theirs(*exact)
    above = torch.randn_like(result)
    found = [result, *torch.autograd.grad(result, inputs, above)]
    for actual, wanted in zip(found, [expected, *torch.autograd.grad(expected, exact, above.double())], strict=True):
        torch.testing.assert_close(
            actual.double(), wanted, rtol=0, atol=tolerance * wanted.abs().max().item() if wanted.numel() else 0
        )
