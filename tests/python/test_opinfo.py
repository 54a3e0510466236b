"""PyTorch's own test inputs for tegula.torch: each agrees with PyTorch in float64, or is refused by name."""

import functools
import re

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import tegula
import tegula.torch as T

pytest.importorskip("expecttest", reason="PyTorch's test inputs need the package expecttest")

# OpInfo's name for each function, and the options that the function may refuse.
FUNCTIONS = {
    "add": ("add", None),
    "attention": ("nn.functional.scaled_dot_product_attention", "attn_mask|dropout_p"),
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


def outcome(function, sample, dtype, is_differentiated):
    """The result, and its gradients for a fixed weighting of its elements."""

    def prepared(x):
        return x.detach().to(dtype).requires_grad_(is_differentiated) if x.is_floating_point() else x

    given, named = tree_map_only(torch.Tensor, prepared, ((sample.input, *sample.args), sample.kwargs))
    result = function(*given, **named)
    if not is_differentiated:
        return [result]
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
    refusable, is_differentiated = FUNCTIONS[name][1], name != "attention"
    agreed = 0
    for info in op_infos(name):
        for dense in info.sample_inputs(device, torch.float32):
            sample = dense if layout == "contiguous" else dense.noncontiguous()
            try:
                found = outcome(getattr(T, name), sample, torch.float32, is_differentiated)
            except NotImplementedError as refusal:
                if not refusable or not re.search(refusable, str(refusal)):
                    raise
                continue
            assert_agree(found, outcome(info.op, dense, torch.float64, is_differentiated), sample)
            agreed += 1
    assert agreed > 0


def test_the_shapes_that_pytorch_refuses_for_a_norm_are_refused():
    samples = [case.sample_input for info in op_infos("rms_norm") for case in info.error_inputs("cpu")]
    assert samples
    for sample in samples:
        with pytest.raises(tegula.Error, match="normalized_shape"):
            T.rms_norm(sample.input, *sample.args, **sample.kwargs)
