"""The options of cross_entropy, against PyTorch's own in float64. torch_cases.py takes it through the transforms."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_cases import arguments, assert_same_with_gradients

import tegula
import tegula.torch as T


def test_cross_entropy_weighs_classes_and_leaves_out_ignored_rows(device):
    targets = torch.tensor([6, -100, 0, 6], device=device)
    weight = torch.rand(7, device=device, dtype=torch.float64)
    (logits,) = arguments([(4, 7)], device)
    for options in ({"weight": weight}, {"label_smoothing": 0.3}, {"weight": weight, "reduction": "sum"}):
        ours, theirs = (partial(f, target=targets, **options) for f in (T.cross_entropy, F.cross_entropy))
        assert_same_with_gradients(ours, theirs, [logits])
    assert T.cross_entropy(logits, torch.full_like(targets, -100)).isnan()
    expected = F.cross_entropy(logits, targets, reduction="none").detach().cpu()
    np.testing.assert_allclose(tegula.cross_entropy(logits.detach().cpu().numpy(), targets.cpu().numpy()), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_mean_is_right_in_each_repeat_of_a_call(device, dtype):
    for _ in range(3):
        targets = torch.randint(-1, 5, (3000,), device=device)
        logits = torch.randn(3000, 5, device=device).to(dtype).requires_grad_()
        exact = logits.detach().double().requires_grad_()
        ours, theirs = (
            T.cross_entropy(logits, targets, ignore_index=-1),
            F.cross_entropy(exact, targets, ignore_index=-1),
        )
        torch.testing.assert_close(ours, theirs.to(dtype))
        found, expected = torch.autograd.grad(3000 * (ours + theirs), (logits, exact))
        torch.testing.assert_close(found, expected.to(dtype), rtol=0, atol=4 * torch.finfo(dtype).eps)


def test_the_mean_has_a_second_derivative(device):
    targets = torch.tensor([2, -100, 0], device=device)
    assert torch.autograd.gradgradcheck(partial(T.cross_entropy, target=targets), arguments([(3, 4)], device))


def test_cross_entropy_names_what_is_wrong():
    logits = torch.rand(2, 2)
    with pytest.raises(tegula.Error, match="neither one of the classes"):
        T.cross_entropy(logits, torch.tensor([0, 2]))
    with pytest.raises(tegula.Error, match=r"are \[2, 2\] and \[3\]"):
        T.cross_entropy(logits, torch.tensor([0, 1, 1]))
    with pytest.raises(tegula.Error, match="different devices: cpu, meta"):
        T.cross_entropy(logits, torch.tensor([0, 1], device="meta"))
    with pytest.raises(NotImplementedError, match="weight together with label_smoothing"):
        T.cross_entropy(logits, torch.tensor([0, 1]), logits[0], label_smoothing=0.1)
