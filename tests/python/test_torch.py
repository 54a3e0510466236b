"""tegula.torch, against PyTorch's own functions in float64."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch_cases import CASES, arguments, assert_same_with_gradients

import tegula
import tegula.torch as T

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch_and_passes_gradcheck(name, device):
    ours, theirs, shapes = CASES[name]
    inputs = arguments(shapes, device)
    assert_same_with_gradients(ours, theirs, inputs)
    assert torch.autograd.gradcheck(ours, inputs, fast_mode=True, nondet_tol=1e-12)
    with torch.no_grad():
        torch.testing.assert_close(ours(*inputs), theirs(*inputs))


@pytest.mark.parametrize("name", CASES)
def test_compiles_whole(name, device):
    ours, theirs, shapes = CASES[name]
    torch.compiler.reset()
    # On the CPU, Inductor takes long to compile nothing but calls.
    compiled = torch.compile(
        lambda *x: ours(*x), fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor"
    )
    assert_same_with_gradients(compiled, theirs, arguments(shapes, device))


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("add", CASES["add"][2], []),
        ("transpose", [(2, 3, 5)], []),
        ("trilinear", CASES["trilinear"][2], []),
        ("softmax", [(3, 7)], []),
        ("cumsum", [(3, 7)], [False]),
        ("softmax_of_columns", [(2, 3, 7)], []),
        ("cumsum_of_columns", [(2, 3, 7)], [False]),
        ("norm", [(4, 6), (6,), (6,)], [1e-5, True]),
        ("matmul", CASES["matmul"][2], [False]),
        ("grid_sample", [(2, 3, 4, 5), (2, 6, 2)], [0, False]),
        ("grid_sample", [(2, 3, 4, 5), (2, 6, 2)], [0, False, 2]),
    ],
)
def test_passes_opcheck(name, shapes, options, device):
    results = torch.library.opcheck(getattr(torch.ops.tegula, name).default, (*arguments(shapes, device), *options))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", ["softmax", "cumsum"])
def test_keeps_a_dense_tensor_dense_along_any_axis(name, device):
    inputs = arguments([(3, 5, 2, 4)], device)
    for dim in (0, -3):
        ours, theirs = (partial(getattr(module, name), dim=dim) for module in (T, torch))
        assert_same_with_gradients(ours, theirs, inputs)
        assert ours(*inputs).is_contiguous()


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "matmul", "trilinear", "grid_sample"])
def test_follows_autocast(name, device):
    ours, theirs, shapes = CASES[name]
    inputs = arguments(shapes, device, torch.float32)
    inputs[0] = inputs[0].detach().bfloat16().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        assert ours(*inputs).dtype == theirs(*inputs).dtype
        assert_same_with_gradients(ours, theirs, inputs, 0.03)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"trilinear"}))
def test_autocast_gives_pytorchs_types(name, device):
    """Fake tensors let it check the rules for a GPU without one."""
    ours, theirs, shapes = CASES[name]
    was_enabled, old_dtype = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
    torch.set_autocast_enabled(device, True)
    torch.set_autocast_dtype(device, torch.bfloat16)
    try:
        with FakeTensorMode():
            for first, rest in [(torch.bfloat16,) * 2, (torch.bfloat16, torch.float32), (torch.float64,) * 2]:
                inputs = [torch.empty(s, device=device, dtype=rest if i else first) for i, s in enumerate(shapes)]
                assert ours(*inputs).dtype == theirs(*inputs).dtype, (first, rest)
    finally:
        torch.set_autocast_enabled(device, was_enabled)
        torch.set_autocast_dtype(device, old_dtype)


@pytest.mark.parametrize("name", CASES)
def test_one_graph_serves_every_batch_size(name):
    ours, theirs, shapes = CASES[name]
    torch.compiler.reset()
    compiled = torch.compile(lambda *x: ours(*x), fullgraph=True, backend="aot_eager", dynamic=True)
    batched = len(shapes) if name in ("trilinear", "grid_sample") else 1
    for size in (9, 11, 13):
        inputs = arguments([(size, *s[1:]) if i < batched else s for i, s in enumerate(shapes)], "cpu")
        with torch.compiler.set_stance("default" if size == 9 else "fail_on_recompile"):
            assert_same_with_gradients(compiled, theirs, inputs)


@pytest.mark.parametrize("shape", [(2100, 40), (3, 9001)])
def test_gradients_of_many_rows_and_of_long_ones(shape, device):
    x, weight, bias = arguments([shape, shape[1:], shape[1:]], device, torch.float32)
    assert_same_with_gradients(partial(T.softmax, dim=1), partial(torch.softmax, dim=1), [x], 1e-5)
    assert_same_with_gradients(
        lambda x, *p: T.layer_norm(x, shape[1:], *p),
        lambda x, *p: F.layer_norm(x, shape[1:], *p),
        [x, weight, bias],
        1e-5,
    )


@pytest.mark.parametrize("centres", [False, True])
def test_gradients_of_a_norm_that_outgrows_the_cache(centres, device):
    """From 32 MiB on, the gradient is the derived one."""
    ours, theirs = (T.layer_norm, F.layer_norm) if centres else (T.rms_norm, F.rms_norm)
    inputs = arguments([(4200, 1000), (1000,), (1000,)][: 2 + centres], device)
    assert_same_with_gradients(
        lambda x, *p: ours(x, (1000,), *p, eps=1e-3), lambda x, *p: theirs(x, (1000,), *p, eps=1e-3), inputs
    )


@pytest.mark.parametrize("count", [2, 0])
def test_trilinear_takes_a_repeated_or_empty_gradient(count, device):
    feats = torch.rand(count, 8, 4, device=device, requires_grad=True)
    points = torch.zeros(count, 3, device=device, requires_grad=True)
    T.trilinear(feats, points).sum().backward()
    assert torch.equal(feats.grad, torch.full_like(feats, 0.125))
    assert points.grad.shape == (count, 3)


@pytest.mark.parametrize(
    ("mode", "axes", "padding_mode", "align_corners", "channels_last"),
    [
        ("bilinear", 2, "border", False, True),
        ("bilinear", 2, "reflection", True, False),
        ("bilinear", 2, "zeros", True, True),
        ("bilinear", 3, "border", True, False),
        ("bilinear", 3, "reflection", False, True),
        ("bilinear", 3, "zeros", False, False),
        ("nearest", 2, "reflection", True, True),
        ("nearest", 3, "zeros", False, True),
        ("bicubic", 2, "border", False, True),
        ("bicubic", 2, "reflection", True, False),
    ],
)
def test_grid_sample_in_each_mode(mode, axes, padding_mode, align_corners, channels_last, device):
    x, grid = arguments([(2, 5, 4, 1, 6)[: 2 + axes], (2, *(7, 3, 4)[:axes], axes)], device)
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_same_with_gradients(partial(T.grid_sample, **options), partial(F.grid_sample, **options), [x, 3 * grid])


def test_the_nearest_of_two_elements_is_the_even_one(device):
    x = torch.arange(1.0, 6.0, device=device).view(1, 1, 1, 5)
    grid = torch.tensor([[[[place, 0] for place in (-1.25, -0.75, -0.25, 0.25, 0.75, 1.25)]]], device=device)
    assert T.grid_sample(x, grid, "nearest", align_corners=True).flatten().tolist() == [1, 1, 3, 3, 5, 5]
    assert tegula.grid_sample(x, grid[0], align_corners=True, mode="nearest").flatten().tolist() == [1, 1, 3, 3, 5, 5]


def test_grid_sample_stays_inside_for_any_coordinate(device):
    x = torch.ones(1, 1, 2, 2, 2, device=device, requires_grad=True)
    grid = torch.zeros(1, 1, 1, 5, 3, device=device)
    grid[..., 0] = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e20, 0])
    result = T.grid_sample(x, grid, align_corners=True)
    assert result.flatten().tolist() == [0, 0, 0, 0, 1]
    result.sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 0.125))


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_a_bicubic_sample_that_is_nowhere_is_finite_and_pulls_at_no_point(padding_mode, device):
    x = torch.tensor([[[[1.0, 2, 3]]]], device=device)
    grid = torch.tensor([[[[torch.nan, 0], [torch.inf, 0], [-torch.inf, 0]]]], device=device, requires_grad=True)
    result = T.grid_sample(x, grid, "bicubic", padding_mode)
    assert set(result.flatten().tolist()) <= ({0} if padding_mode == "zeros" else {1, 2, 3})
    assert not torch.autograd.grad(result.sum(), grid)[0].any()


def test_many_samples_of_a_planar_16_bit_image_are_summed_in_float32(device):
    """Each element gets 2^16 terms. A sum in bfloat16 would stop growing at 2^8 times their size."""
    x = torch.zeros(1, 4, 2, 2, dtype=torch.bfloat16, device=device, requires_grad=True)
    T.grid_sample(x, torch.zeros(1, 512, 512, 2, device=device)).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 2**16))


def test_grid_sample_keeps_float32_coordinates(device):
    x = (torch.arange(2001, device=device) % 2).bfloat16().view(1, 1, 1, -1)
    grid = torch.tensor([[[[0.50025, 0]]]], device=device)
    assert T.grid_sample(x, grid, align_corners=True).item() == pytest.approx(0.25, abs=0.002)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_backward_can_repeat_bit_for_bit(mode, device):
    x, grid = arguments([(1, 4, 3, 3), (1, 200, 100, 2)], device, torch.float32)
    above = torch.randn(1, 4, 200, 100, device=device)
    exact = F.grid_sample(x.double(), grid.double(), mode, align_corners=False)
    expected = torch.autograd.grad(exact, x, above.double())[0]
    torch.use_deterministic_algorithms(True)
    try:
        forwards, backwards = (
            torch.autograd.grad(T.grid_sample(x, order(grid), mode), x, order(above.movedim(1, -1)).movedim(-1, 1))[0]
            for order in (torch.clone, lambda t: t.flip(1))
        )
    finally:
        torch.use_deterministic_algorithms(False)
    assert torch.equal(forwards, backwards)
    torch.testing.assert_close(forwards, expected, rtol=1e-4, atol=1e-4)


def test_takes_the_forms_that_pytorch_does(device):
    whole, real = torch.arange(6, device=device).view(2, 3), torch.rand(3, device=device)
    for ours, theirs, inputs in [
        (T.add, torch.add, (whole, 2.5)),
        (T.add, torch.add, (whole, real)),
        (T.add, torch.add, (real, torch.tensor(2.0, dtype=torch.float64))),
        (T.add, torch.add, (torch.tensor(2.0), real)),
        (T.add, torch.add, (2.0, real)),
        (T.add, torch.add, (2, 3.5)),
        (T.add, torch.add, (np.int64(2), whole)),
        (T.add, torch.add, (whole, np.float32(0.5))),
        (T.add, torch.add, (whole.to(torch.int8), 300)),
        (T.add, torch.add, (real, 1e300)),
        (T.add, torch.add, (whole, 2**63 + 1)),
        (T.softmax, torch.softmax, (real, np.int64(0))),
        (T.rms_norm, F.rms_norm, (real, (np.int64(3),), None, np.float32(0.5))),
        (T.cumsum, torch.cumsum, (whole > 2, 0)),
        (T.softmax, torch.softmax, (real[0], 0)),
        (T.matmul, torch.matmul, (real, real)),
        (T.rms_norm, F.rms_norm, (real.bfloat16() * 1e-3, (3,))),
    ]:
        torch.testing.assert_close(ours(*inputs), theirs(*inputs))


def test_add_scales_by_alpha(device):
    inputs = arguments(CASES["add"][2], device)
    ours, theirs = partial(T.add, alpha=-2.5), partial(torch.add, alpha=-2.5)
    assert_same_with_gradients(ours, theirs, inputs)
    assert_same_with_gradients(torch.compile(lambda a, b: ours(a, b), fullgraph=True, backend="eager"), theirs, inputs)
    whole = torch.arange(3, device=device)
    assert T.add(whole, 5, alpha=np.int64(2)).tolist() == [10, 11, 12]
    assert T.add(whole == 0, whole == 1, alpha=False).tolist() == [True, False, False]
    # The product alone is too large for float16.
    large = torch.full((2,), 40000.0, device=device).half()
    assert T.add(-large, large, alpha=2).tolist() == [40000, 40000]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_add_takes_numbers_when_compiled(backend):
    torch.compiler.reset()
    compiled = torch.compile(lambda n, x: T.add(T.add(n, x), n, alpha=n), fullgraph=True, backend=backend)
    for number in (2, 3, 0.5, 1.5):
        assert compiled(number, torch.ones(2)).tolist() == [1 + number + number**2] * 2


def test_int8_products_give_int32(device):
    x = torch.full((2, 16), 100, dtype=torch.int8, device=device)
    torch.testing.assert_close(T.matmul(x, x.T), torch.full((2, 2), 160000, dtype=torch.int32, device=device))


def test_a_repeated_call_takes_its_own_tensors(device):
    numbers = torch.arange(40.0, device=device)
    views = [numbers[start : start + 8].view(2, 4) for start in (0, 8, 16, 1, 9)] + [numbers[:8].view(4, 2).T]
    for a in views:
        for b in views:
            assert torch.equal(T.add(a, b), a + b)
        assert torch.equal(T.cumsum(a, 1), a.cumsum(1))
    for eps in (1.0, 100.0, 1.0):
        torch.testing.assert_close(T.rms_norm(views[0], (4,), eps=eps), F.rms_norm(views[0], (4,), eps=eps))


def test_tensors_with_no_memory_take_the_operators():
    x = torch.ones(2, 4)
    T.add(x, x)
    assert T.add(x.to("meta"), x.to("meta")).is_meta
    assert torch.equal(torch.vmap(lambda row: T.add(row, row))(x), 2 * x)


def test_refuses_by_name():
    x = torch.rand(1, 2, 2, 2)
    for message, call in {
        "alpha is 0.5": lambda: T.add(x.long(), x.long(), alpha=0.5),
        "out": lambda: T.matmul(x, x, out=x),
        "not 'area'": lambda: T.grid_sample(x, x, mode="area"),
        "bicubic interpolation needs an image": lambda: tegula.grid_sample(
            x[None], torch.rand(1, 1, 3), mode="bicubic"
        ),
        "'bicubic' for a volume": lambda: T.grid_sample(x[None], torch.rand(1, 1, 1, 1, 3), "bicubic"),
        "must be 0, 1 or 2": lambda: torch.ops.tegula.grid_sample(x, x[0], 0, False, 3),
        "not 'wrap'": lambda: T.grid_sample(x, x, padding_mode="wrap"),
        "normalized_shape": lambda: T.layer_norm(x, (3,)),
        "complex": lambda: T.transpose(x.to(torch.complex64)),
        "shape .N,8,F.": lambda: T.trilinear(x, x),
    }.items():
        with pytest.raises((NotImplementedError, ValueError, tegula.Error), match=message):
            call()


@needs_gpu
def test_runs_on_the_current_stream_and_in_a_graph():
    x, w = torch.ones(8, 4096, device="cuda").half(), torch.ones(4096, 8, device="cuda").half()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = T.matmul(T.add(x, x), w)
    x.fill_(0.25)
    graph.replay()
    assert torch.equal(y, torch.full_like(y, 2048))


@needs_gpu
def test_a_compiled_product_follows_the_setting_for_tf32():
    x = torch.full((64, 64), 1 + 2.0**-14, device="cuda")
    compiled = torch.compile(lambda a, b: T.matmul(a, b), fullgraph=True, backend="aot_eager")
    try:
        for precision, expected in [("highest", 1 + 2.0**-14), ("high", 1), ("highest", 1 + 2.0**-14)]:
            torch.set_float32_matmul_precision(precision)
            assert [f(x, torch.eye(64, device="cuda"))[0, 0].item() for f in (T.matmul, compiled)] == [expected] * 2
    finally:
        torch.set_float32_matmul_precision("highest")


@needs_gpu
def test_grid_sample_reaches_past_32_bits():
    x = torch.zeros(1, 1, 2049, 1024, 1024, dtype=torch.float16, device="cuda")
    x[0, 0, -1, -1, -1] = 7
    assert T.grid_sample(x, torch.ones(1, 1, 1, 1, 3, device="cuda"), align_corners=True).item() == 7
