"""PyTorch's own test inputs for tegula.torch: each agrees with PyTorch in float64, or is refused by name."""

import functools
import re

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_cases import dropout_factors, plain_attention

import tegula
import tegula.torch as T

pytest.importorskip("expecttest", reason="PyTorch's test inputs need the package expecttest")

# OpInfo's name for each function, and the options that the function may refuse.
FUNCTIONS = {
    "add": ("add", None),
    "attention": ("nn.functional.scaled_dot_product_attention", None),
    "cross_entropy": ("nn.functional.cross_entropy", "probabilities"),
    "cumsum": ("cumsum", None),
    "grid_sample": ("nn.functional.grid_sample", "mode='bicubic' for a volume"),
    "layer_norm": ("nn.functional.layer_norm", None),
    "matmul": ("matmul", None),
    "rms_norm": ("nn.functional.rms_norm", None),
    "softmax": ("softmax", None),
}


@functools.cache
def op_infos(name):
    # The import takes seconds and changes PyTorch's flags, so it waits until a test needs it.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return [each for each in op_db if each.name == FUNCTIONS[name][0]]


def attention_with_our_dropout(q, k, v, dropout_p, is_causal, enable_gqa=False):
    """PyTorch's own would drop other weights."""
    scores = (q @ k.mT).shape
    seen = torch.ones(scores[-2:], dtype=torch.bool, device=q.device).tril(0 if is_causal else scores[-1])
    return plain_attention(q, k, v, seen, dropout_factors(scores, dropout_p, q.device))[0]


def outcome(function, sample, dtype, has_only_first_gradient):
    """The result, and its gradients for a fixed weighting of its elements."""

    def prepared(x):
        is_differentiated = x is sample.input or not has_only_first_gradient
        return x.detach().to(dtype).requires_grad_(is_differentiated) if x.is_floating_point() else x

    given, named = tree_map_only(torch.Tensor, prepared, ((sample.input, *sample.args), sample.kwargs))
    torch.manual_seed(0)
    result = function(*given, **named)
    leaves = [x for x in tree_leaves((given, named)) if isinstance(x, torch.Tensor) and x.requires_grad]
    above = torch.arange(result.numel(), device=result.device).view(result.shape) % 7 - 3
    return [result, *torch.autograd.grad(result, leaves, above.to(result.dtype), materialize_grads=True)]


def assert_agree(found, expected, sample):
    assert found[0].dtype is sample.kwargs.get("dtype", torch.float32)
    for actual, wanted in zip(found, expected, strict=True):
        scale = max(1, wanted.abs().max().item()) if wanted.numel() else 0
        torch.testing.assert_close(
            actual.double(), wanted.double(), rtol=0, atol=1e-4 * scale, msg=lambda text: f"{text}\n{sample.summary()}"
        )


@pytest.mark.parametrize("layout", ["contiguous", "strided"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_sample_agrees_or_is_refused(name, layout, device):
    if (name, layout, device) == ("grid_sample", "contiguous", "cpu"):
        pytest.skip("these take the host's compiler long, and test_torch.py samples contiguous inputs in each mode")
    if (name, layout, device) == ("attention", "strided", "cpu"):
        pytest.skip("these take the host's compiler long, and test_transformers.py has inputs that are not contiguous")
    # PyTorch gives cross entropy's weights no gradient.
    refusable, has_only_first_gradient = FUNCTIONS[name][1], name == "cross_entropy"
    agreed = 0
    for info in op_infos(name):
        for dense in info.sample_inputs(device, torch.float32):
            sample = dense if layout == "contiguous" else dense.noncontiguous()
            try:
                found = outcome(getattr(T, name), sample, torch.float32, has_only_first_gradient)
            except NotImplementedError as refusal:
                if not refusable or not re.search(refusable, str(refusal)):
                    raise
                continue
            theirs = attention_with_our_dropout if dense.kwargs.get("dropout_p") else info.op
            assert_agree(found, outcome(theirs, dense, torch.float64, has_only_first_gradient), sample)
            agreed += 1
    assert agreed > 0


def test_the_shapes_that_pytorch_refuses_for_a_norm_are_refused():
    samples = [case.sample_input for info in op_infos("rms_norm") for case in info.error_inputs("cpu")]
    assert samples
    for sample in samples:
        with pytest.raises(tegula.Error, match="normalized_shape"):
            T.rms_norm(sample.input, *sample.args, **sample.kwargs)
