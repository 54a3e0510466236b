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


def test_cross_entropy_names_what_is_wrong():
    logits = torch.rand(2, 2)
    with pytest.raises(tegula.Error, match="neither one of the classes"):
        T.cross_entropy(logits, torch.tensor([0, 2]))
    with pytest.raises(tegula.Error, match=r"are \[2, 2\] and \[3\]"):
        T.cross_entropy(logits, torch.tensor([0, 1, 1]))
    with pytest.raises(NotImplementedError, match="weight together with label_smoothing"):
        T.cross_entropy(logits, torch.tensor([0, 1]), logits[0], label_smoothing=0.1)
