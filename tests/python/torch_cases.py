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


def plain_attention(q, k, v, mask=None, factors=1):
    """The result and the log-sum-exp. `factors` multiply the weights, as dropout does."""
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if mask is not None:
        scores = scores + (mask if mask.is_floating_point() else torch.where(mask, 0, -torch.inf))
    sees_nothing = scores.isneginf().all(-1, keepdim=True)
    weights = scores.masked_fill(sees_nothing, 0).softmax(-1) * ~sees_nothing
    return (weights * factors) @ v, scores.logsumexp(-1)


def dropout_factors(shape, chance, device):
    """What the first call of attention after `torch.manual_seed(0)` multiplies weights of this shape by."""
    *heads, queries, keys = shape
    q, k = (torch.zeros(*heads, rows, 8, dtype=torch.float64, device=device) for rows in (queries, keys))
    identity = torch.eye(keys, dtype=torch.float64, device=device).repeat(*heads, 1, 1)
    torch.manual_seed(0)
    return (T.attention(q, k, identity, dropout_p=chance) != 0).double() / (1 - chance)


def smoothed_loss(function, logits):
    # The second row is ignored.
    targets = torch.arange(logits.shape[0], device=logits.device) % 3
    return function(logits, targets, ignore_index=1, reduction="none", label_smoothing=0.1)


# Tegula's function, PyTorch's, and the shapes of the arguments.
CASES = {
    "add": (T.add, torch.add, [(3, 1, 5), (4, 1)]),
    "transpose": (T.transpose, lambda x: x.mT, [(2, 3, 5)]),
    "trilinear": (T.trilinear, plain_trilinear, [(5, 8, 3), (5, 3)]),
    "softmax": (partial(T.softmax, dim=1), partial(torch.softmax, dim=1), [(2, 5, 3)]),
    "cumsum": (partial(T.cumsum, dim=-1), partial(torch.cumsum, dim=-1), [(3, 7)]),
    "cross_entropy": (partial(smoothed_loss, T.cross_entropy), partial(smoothed_loss, F.cross_entropy), [(4, 7)]),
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
