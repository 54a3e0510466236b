"""tegula.torch.attention, against PyTorch's own in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tegula
import tegula.torch as T


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 70, 24), (2, 3, 45, 24), (2, 3, 45, 8)], {"is_causal": True, "scale": 0.3}),
        ([(2, 6, 1, 16), (2, 2, 50, 16), (2, 2, 50, 16)], {"enable_gqa": True}),
        ([(9, 16), (11, 16), (11, 16)], {}),
        ([(3, 9, 16), (1, 11, 16), (3, 11, 16)], {}),
        ([(2, 1, 4, 9, 16), (3, 1, 11, 16), (3, 1, 11, 16)], {}),
    ],
)
def test_attention_matches(device, shapes, options):
    q, k, v = (torch.randn(shape, device=device).half() for shape in shapes)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), **options)
    for _ in range(2):
        torch.testing.assert_close(T.attention(q, k, v, **options), expected.half(), atol=2e-3, rtol=2e-3)


def test_attention_names_what_it_lacks():
    x = torch.zeros(1, 4, 2, 16, dtype=torch.bfloat16)
    with pytest.raises(NotImplementedError, match="attn_mask"):
        T.attention(x, x, x, torch.ones(2, 2, dtype=torch.bool))
    with pytest.raises(NotImplementedError, match="dropout_p"):
        T.attention(x, x, x, dropout_p=0.1)
    with pytest.raises(tegula.Error, match="enable_gqa"):
        T.attention(x, x[:, :2], x[:, :2])
    x.requires_grad_()
    with pytest.raises(NotImplementedError, match="gradients"):
        T.attention(x, x, x)
    with torch.no_grad():
        assert T.attention(x, x, x).equal(x)


def test_attention_compiles_and_follows_autocast(device):
    x = torch.randn(1, 2, 9, 16, device=device)
    with torch.autocast(device, torch.bfloat16):
        eager = T.attention(x, x, x, is_causal=True)
        compiled = torch.compile(T.attention, fullgraph=True, backend="aot_eager")(x, x, x, is_causal=True)
    assert eager.dtype is torch.bfloat16
    assert eager.equal(compiled)


def test_attention_takes_numpy_arrays():
    x = np.random.default_rng(0).standard_normal((1, 2, 9, 16), np.float32)
    expected = F.scaled_dot_product_attention(*[torch.from_numpy(x).double()] * 3, is_causal=True)
    np.testing.assert_allclose(tegula.attention(x, x, x, causal=True), expected, atol=1e-5)
