"""tegula.torch's second derivatives, against PyTorch's in float64, or against differences where it has none."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, jacrev
from torch.testing import assert_close
from torch_cases import CASES, arguments, assert_same_with_gradients, plain_trilinear

import tegula.torch as T


def first_gradients(function):
    """A function of the same arguments, made of all the first gradients."""

    def joined(*inputs):
        result = function(*inputs)
        weights = torch.arange(result.numel(), device=result.device).view(result.shape) % 7 - 3
        gradients = torch.autograd.grad((result.sin() * weights).sum(), inputs, create_graph=True)
        return torch.cat([each.flatten() for each in gradients])

    return joined


def assert_same_to_second_order(ours, theirs, inputs, tolerance=1e-9):
    assert_same_with_gradients(first_gradients(ours), first_gradients(theirs), inputs, tolerance)


@pytest.fixture(autouse=True)
def restores_determinism():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", CASES)
def test_passes_gradgradcheck(name, device):
    ours, _, shapes = CASES[name]
    assert gradgradcheck(ours, arguments(shapes, device), fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_a_hessian_by_torch_func(name, device):
    ours, _, shapes = CASES[name]
    inputs, every = arguments(shapes, device), tuple(range(len(shapes)))

    def loss(*x):
        return ours(*x).sin().sum()

    assert_close(jacrev(grad(loss, every), every)(*inputs), torch.autograd.functional.hessian(loss, tuple(inputs)))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "grid_sample"])
def test_compiles_with_one_graph_for_every_batch_size(name):
    ours, _, shapes = CASES[name]
    every = tuple(range(len(shapes)))
    first = grad(lambda *x: ours(*x).sin().sum(), every)
    second = grad(lambda *x: sum(each.square().sum() for each in first(*x)), every)
    torch.compiler.reset()
    compiled = torch.compile(second, fullgraph=True, backend="aot_eager", dynamic=True)
    for size in (9, 11):
        sized = [(size, *s[1:]) if i == 0 or name == "grid_sample" else s for i, s in enumerate(shapes)]
        inputs = [x.detach() for x in arguments(sized, "cpu")]
        with torch.compiler.set_stance("default" if size == 9 else "fail_on_recompile"):
            assert_close(compiled(*inputs), second(*inputs))


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_long_rows(is_deterministic, device):
    torch.use_deterministic_algorithms(is_deterministic)
    x, weight, bias = arguments([(3, 9001), (9001,), (9001,)], device)
    assert_same_to_second_order(partial(T.softmax, dim=1), partial(torch.softmax, dim=1), [x])
    assert_same_to_second_order(
        lambda x, *p: T.layer_norm(x, (9001,), *p), lambda x, *p: F.layer_norm(x, (9001,), *p), [x, weight, bias]
    )


@pytest.mark.parametrize("parameters", [(), ("weight",), ("bias",)])
def test_a_norm_with_some_parameters(parameters, device):
    def ours(x, *given):
        return T.layer_norm(x, (7,), **dict(zip(parameters, given, strict=True)))

    def theirs(x, *given):
        """PyTorch's own second derivative fails for a bias with no weight."""
        named = dict(zip(parameters, given, strict=True))
        return F.layer_norm(x, (7,)) * named.get("weight", 1) + named.get("bias", 0)

    assert_same_to_second_order(ours, theirs, arguments([(2, 3, 7), *[(7,)] * len(parameters)], device))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "trilinear"])
def test_in_16_bits(name, device):
    ours, theirs, shapes = CASES[name]
    assert_same_to_second_order(ours, theirs, arguments(shapes, device, torch.bfloat16), 0.05)


@pytest.mark.parametrize("features", [3, 300])
def test_trilinear(features, device):
    feats, points = arguments([(3, 8, features), (3, 3)], device)
    assert_same_to_second_order(T.trilinear, plain_trilinear, [feats, points])
    assert gradgradcheck(partial(T.trilinear, feats.detach()), [points], fast_mode=True)


@pytest.mark.parametrize(
    ("options", "shape", "is_deterministic"),
    [
        (("bilinear", "reflection", True), (2, 3, 4, 2, 35), False),
        (("bilinear", "border", False), (2, 3, 4, 3), True),
        (("nearest", "border", False), (2, 3, 4, 3), False),
        (("bicubic", "reflection", False), (2, 3, 4, 3), False),
    ],
)
def test_grid_sample_of_a_channels_last_volume(options, shape, is_deterministic, device):
    torch.use_deterministic_algorithms(is_deterministic)
    axes = len(shape) - 2
    x, grid = arguments([shape, (2, *(5, 2, 1)[:axes], axes)], device)
    gradients = first_gradients(lambda x, grid: T.grid_sample(x.movedim(-1, 1), 2 * grid, *options))
    noise = 0 if is_deterministic else 1e-12
    assert gradcheck(gradients, [x, grid], fast_mode=True, nondet_tol=noise, check_undefined_grad=False)


def test_grid_sample_with_one_gradient(device):
    x, grid = arguments(CASES["grid_sample"][2], device)
    assert gradgradcheck(lambda x: T.grid_sample(x, grid.detach()), [x], fast_mode=True, nondet_tol=1e-12)
    assert gradgradcheck(lambda grid: T.grid_sample(x.detach(), grid), [grid], fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "trilinear", "grid_sample"])
def test_an_empty_batch(name, device):
    ours, _, shapes = CASES[name]
    inputs = arguments([(0, *s[1:]) if i == 0 or name != "layer_norm" else s for i, s in enumerate(shapes)], device)
    gradients = torch.autograd.grad(first_gradients(ours)(*inputs).sum(), inputs)
    assert_close(gradients, tuple(map(torch.zeros_like, inputs)))


def test_a_third_derivative_is_refused():
    ours, _, shapes = CASES["softmax"]
    inputs = arguments(shapes, "cpu")
    with pytest.raises(NotImplementedError, match="softmax_second has no derivative"):
        first_gradients(first_gradients(ours))(*inputs).sum().backward()
