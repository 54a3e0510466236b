"""Derived gradients, against PyTorch's autograd on the same mathematics in f64, at ragged sizes."""

import functools
import json
import math
import runpy
from pathlib import Path

import gradients
import pytest
import torch
from stage import Stage

import tegula
import tegula.language as tg

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def example(file, name):
    return runpy.run_path(str(EXAMPLES / file))[name]


@tg.kernel
def rms_norm(x, weight, y, eps=1e-5):
    row = tg.grid(x.size(0))
    values = tg.load(tg.whole(x[row]))
    scale = tg.rsqrt(tg.sum(values * values) / len(values) + eps)
    tg.store(tg.whole(y[row]), values * scale * tg.load(tg.whole(weight)))


@tg.kernel
def unit_rows(x, weight, y):
    """The rows past the edge are filled, so their results are NaN, and are not stored."""
    i = tg.grid(tg.ceil_div(x.size(0), 4))
    values = tg.load(x.tile((4, 64), (i, 0))).fill(0)
    unit = values / tg.sqrt(tg.sum(values**2, 1, keepdims=True))
    tg.store(y.tile((4, 64), (i, 0)), unit * tg.load(weight.tile(64, 0)))


@tg.kernel
def streaming_softmax(x, y):
    row, top, total = tg.grid(x.size(0)), tg.full((), -1e30, x.dtype), tg.zeros((), x.dtype)
    X, Y = x[row].tiles(16), y[row].tiles(16)
    for k in range(X.count(0)):
        values = tg.load(X[k]).fill(-1e30)
        highest = max(top, values.max())
        top, total = highest, total * tg.exp(top - highest) + tg.exp(values - highest).sum()
    for k in range(X.count(0)):
        Y[k] = tg.exp(tg.load(X[k]) - top) / total


@tg.kernel
def linear(a, b, bias, c, m=16, n=32, k=16):
    A, B, C = a.tiles(m, k), b.tiles(k, n), c.tiles(m, n)
    i, j = tg.grid(C)
    acc = tg.zeros((m, n), tg.f64 if a.dtype == tg.f64 else tg.f32)
    for step in range(A.count(1)):
        acc += tg.load(A[i, step]) @ tg.load(B[step, j])
    C[i, j] = tg.tanh(acc / 8 + tg.load(bias.tile(n, j)))


@tg.kernel
def embedding(table, out, indices):
    i = tg.grid(tg.ceil_div(out.size(0), 8))
    tg.store(out.tile((8, 16), (i, 0)), table[tg.load(indices.tile(8, i))[:, None], tg.arange(16)] ** 2)


@tg.kernel
def scatter(x, out, indices):
    i = tg.grid(x.tiles(8))
    tg.atomic_add(out.at(tg.load(indices.tile(8, i))), tg.sin(tg.load(x.tile(8, i))))


@tg.kernel
def newton_roots(x, out):
    i = tg.grid(x.size(0))
    root = x[i] ** 2 + 2
    while abs(root * root - (x[i] ** 2 + 1)) > 1e-13:
        root = (root + (x[i] ** 2 + 1) / root) / 2
    out[i] = root


@tg.kernel
def recurrence(decay, x, h):
    j = tg.grid(tg.ceil_div(x.size(1), 8))
    state = tg.zeros((1, 8), x.dtype)
    for t in range(x.size(0)):
        state = tg.sigmoid(tg.load(decay.tile((1, 8), (t, j)))) * state + tg.load(x.tile((1, 8), (t, j))).fill(0)
        state = state.fill(0)
        tg.store(h.tile((1, 8), (t, j)), state)


def recurred(decay, x):
    states = [x[0]]
    for t in range(1, len(x)):
        states.append(decay[t].sigmoid() * states[-1] + x[t])
    return torch.stack(states)


@tg.kernel
def largest(x, out):
    i = tg.grid(x.size(0))
    row = tg.load(x[i].tile(32, 0))
    tg.store(out[i].tile(3, 0), tg.top_k(row, 3).values * tg.sort(row)[:3])


@tg.kernel
def flat_silu(x, y):
    X, Y = x.reshape(-1).tiles(32), y.reshape(-1).tiles(32)
    i = tg.grid(Y)
    Y[i] = tg.load(X[i]) / (1 + tg.exp(-tg.load(X[i])))


@tg.kernel
def by_offsets(x, y):
    n = tg.grid(tg.ceil_div(x.size(0), 32)) * 32 + tg.arange(32)
    tg.store(y.data() + n, tg.load(x.data() + n, mask=n < x.size(0)) ** 3, mask=n < x.size(0))


@tg.kernel
def picked_weight(x, weights, y, which):
    i = tg.grid(x.size(0))
    y[i] = x[i] * weights[which[0]]


@tg.kernel
def gated_unit_rows(x, weight, y):
    i = tg.grid(tg.ceil_div(x.size(0), 4))
    values = tg.load(x.tile((4, 16), (i, 0))).fill(0)
    scaled = values / tg.sqrt(tg.sum(values**2, 1, keepdims=True)) * tg.load(weight.tile(16, 0))
    tg.store(y.tile((4, 8), (i, 0)), scaled[:, :8] * scaled[:, 8:])


def blended(feats, points):
    t = (points + 1) / 2
    for axis in range(3):
        feats = torch.lerp(*feats.chunk(2, 1), t[:, axis, None, None])
    return feats[:, 0]


def unit(x):
    return x / x.norm(dim=1, keepdim=True)


INDICES = torch.tensor([3, 0, 3, 6, 1, 3, 2, 2, 5, 0, 6])
# The kernel, the shapes of its inputs, the same function in PyTorch, and the kernel's arguments after its result.
CASES = {
    "rms_norm": (rms_norm, [(37, 50), (50,)], lambda x, w: torch.rms_norm(x, (50,), w, 1e-5), []),
    "unit_rows": (unit_rows, [(7, 50), (50,)], lambda x, w: unit(x) * w, []),
    "streaming_softmax": (streaming_softmax, [(3, 150)], lambda x: x.softmax(1), []),
    "linear": (linear, [(21, 35), (35, 40), (40,)], lambda a, b, bias: torch.tanh(a @ b / 8 + bias), []),
    "embedding": (embedding, [(7, 13)], lambda table: table[INDICES] ** 2, [INDICES]),
    "scatter": (scatter, [(11,)], lambda x: x.new_zeros(7).index_add(0, INDICES, x.sin()), [INDICES]),
    "newton_roots": (newton_roots, [(5,)], lambda x: (x**2 + 1).sqrt(), []),
    "recurrence": (recurrence, [(30, 11), (30, 11)], recurred, []),
    "largest": (largest, [(4, 27)], lambda x: x.topk(3).values * x.sort().values[:, :3], []),
    "picked_weight": (picked_weight, [(300,), (4,)], lambda x, w: x * w[3], [INDICES]),
    "gated_unit_rows": (gated_unit_rows, [(7, 16), (16,)], lambda x, w: torch.mul(*(unit(x) * w).chunk(2, 1)), []),
    "by_offsets": (by_offsets, [(70,)], lambda x: x**3, []),
    "flat_silu": (flat_silu, [(5, 21)], torch.nn.functional.silu, []),
} | {
    f"trilinear_{level}": (("trilinear_levels.py", f"trilinear_{level}"), [(9, 8, 140), (9, 3)], blended, [])
    for level in ("tiles", "offsets", "threads")
}


def prepared(case, device, simulates=False):
    """The kernel as a function, its inputs, and the reference."""
    kernel, shapes, reference, rest = CASES[case]
    kernel = example(*kernel) if isinstance(kernel, tuple) else kernel
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    shape, rest = reference(*(x.cpu() for x in inputs)).shape, [x.to(device) for x in rest]

    def function(*given):
        out = given[0].new_zeros(shape)
        (kernel.simulate if simulates else kernel)(*given, out, *rest)
        return out

    return function, inputs, lambda *given: reference(*(x.cpu() for x in given)).to(device)


def first_and_second(function, inputs, has_second):
    result = function(*inputs)
    generator = torch.Generator().manual_seed(1)
    noise = [torch.randn(x.shape, generator=generator, dtype=x.dtype).to(x.device) for x in (result, *inputs)]
    first = torch.autograd.grad(result * result, inputs, noise[0], create_graph=has_second)
    return result, first, torch.autograd.grad(first, inputs, noise[1:]) if has_second else ()


@pytest.mark.parametrize("case", CASES)
def test_first_and_second_derivatives_agree_with_autograd(case, device):
    function, inputs, reference = prepared(case, device, simulates=device == "cpu")
    has_second = case not in ("trilinear_offsets", "trilinear_threads")
    ours, theirs = (first_and_second(each, inputs, has_second) for each in (function, reference))
    torch.testing.assert_close(ours, theirs)
    if not has_second:
        with pytest.raises(tegula.Error, match="has no second derivative"):
            first_and_second(function, inputs, True)


@pytest.mark.parametrize("case", ["rms_norm", "linear", "flat_silu", "scatter"])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_derived_gradient_is_compiled(case, backend, device):
    torch._dynamo.reset()
    function, inputs, reference = prepared(case, device)
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    torch.testing.assert_close(first_and_second(compiled, inputs, False), first_and_second(reference, inputs, False))


def test_a_graph_of_dynamic_sizes_follows_those_that_are_constants_in_the_kernel(device):
    torch._dynamo.reset()

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def function(x, weight):
        rms_norm(x, weight, y := torch.empty_like(x))
        return y

    for rows, width in ((37, 50), (200, 50), (3, 50), (9, 20)):
        inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((rows, width), width)]
        expected = first_and_second(lambda x, w: torch.rms_norm(x, w.shape, w, 1e-5), inputs, False)
        torch.testing.assert_close(first_and_second(function, inputs, False), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("case", ["embedding", "linear", "rms_norm"])
def test_deterministic_gradients_repeat_bit_for_bit(case, device):
    function, inputs, reference = prepared(case, device)
    torch.use_deterministic_algorithms(True)
    try:
        runs = [first_and_second(function, inputs, False)[1] for _ in range(3)]
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(runs[1:], runs[:1] * 2, atol=0, rtol=0)
    torch.testing.assert_close(runs[0], first_and_second(reference, inputs, False)[1])


def test_the_designs_matrix_product_has_gradients_in_16_bits(device):
    a, b, bias = (
        torch.randn(shape, device=device).bfloat16().requires_grad_() for shape in ((200, 136), (136, 264), 264)
    )
    c = a.new_empty(200, 264)
    (linear.simulate if device == "cpu" else linear)(a, b, bias, c, 128, 128, 64)
    c.sum().backward()
    expected = torch.autograd.grad(torch.tanh(a.double() @ b.double() / 8 + bias.double()).sum(), (a, b, bias))
    torch.testing.assert_close((a.grad, b.grad, bias.grad), expected, atol=0.03, rtol=0.02)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_has_gradients(causal, device):
    attention = example("python/tutorials/flash_attention.py", "attention")
    inputs = [torch.randn(1, 2, 150, 32, device=device).half().requires_grad_() for _ in range(3)]
    attention(*inputs, out := torch.empty_like(inputs[0]), causal, 64, 64)
    expected = torch.nn.functional.scaled_dot_product_attention(*(x.double() for x in inputs), is_causal=causal)
    above = torch.randn_like(out)
    ours, theirs = torch.autograd.grad(out, inputs, above), torch.autograd.grad(expected, inputs, above.double())
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=5e-3)


def remarks_and_ir(kernel, *arguments):
    remarks = json.loads(kernel.explain(*arguments, backward=True, format="json"))["kernels"][0]["remarks"]
    return " ".join(each["text"] for each in remarks), kernel.explain(*arguments, backward=True, format="ir")


def test_each_load_takes_the_cheapest_route_and_the_report_says_when_that_is_not_a_store():
    x, weight = torch.randn(500, 64), torch.randn(64)
    assert "atomic" not in remarks_and_ir(rms_norm, x, weight, torch.empty_like(x))[1]
    assert "atomic" not in remarks_and_ir(flat_silu, x, torch.empty_like(x))[1]
    assert "atomic" not in remarks_and_ir(by_offsets, x[0], x[1])[1]
    assert "added by atomics" in remarks_and_ir(embedding, x, torch.empty(11, 16), INDICES)[0]
    assert "a tape of 32 bytes for each iteration" in remarks_and_ir(recurrence, x, x * 2, x * 3)[0]
    text = rms_norm.explain(x.requires_grad_(), weight, torch.empty_like(x), backward=True)
    assert ("grad.x" in text, "grad.weight" in text, "test_derived.py" in text) == (True, False, True)


def test_elements_that_the_kernel_does_not_load_get_zeros():
    x, weight = torch.randn(3, 100, requires_grad=True), torch.ones(100)
    torch.full((3, 100), math.nan)  # The allocator may hand this memory out again.
    unit_rows(x, weight, y := torch.zeros(3, 100))
    y.sum().backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(unit(x[:, :64]).sum(), x)[0])


def test_updates_in_place_and_partial_writes(device):
    @tg.kernel
    def rotate(x, angles):
        i = tg.grid(angles.size(0))
        first, second = x.tile((1, 4), (i, 0)), x.tile((1, 4), (i, 1))
        a, b = tg.load(first), tg.load(second)
        tg.store(first, a * tg.cos(angles[i]) - b * tg.sin(angles[i]))
        tg.store(second, a * tg.sin(angles[i]) + b * tg.cos(angles[i]))

    def function(x, angles):
        rotate(y := x.exp() * 1, angles)
        return y

    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in ((4, 9), 3)]
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)


def test_an_update_in_place_with_a_shared_weight_and_outputs_that_are_views(device):
    @tg.kernel
    def scale(x, weight, copy):
        i = tg.grid(x.size(0))
        copy[i] = x[i] * weight[1]
        x[i] = x[i] * x[i] * weight[0]

    def function(x, weight):
        both = x.new_full((2, 5), 2)
        scale(both[0], weight, both[1])
        scale(both[0, :3], weight * x[0], x.new_zeros(3))
        return both

    inputs = [torch.randn(size, dtype=torch.float64, device=device, requires_grad=True) for size in (1, 2)]
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)


def test_an_empty_batch_gives_a_weight_zeros(device):
    x, weight = (torch.ones(shape, device=device, requires_grad=True) for shape in ((0, 8), 8))
    rms_norm(x, weight, y := torch.empty(0, 8, device=device))
    y.sum().backward()
    assert (x.grad.shape, weight.grad.tolist()) == (x.shape, [0] * 8)


def test_a_stable_softplus_has_its_slope_at_zero():
    @tg.kernel
    def softplus(x, y):
        y[0] = max(x[0], 0) + tg.log1p(tg.exp(-abs(x[0])))

    softplus(x := torch.zeros(1, requires_grad=True), y := torch.empty(1))
    assert torch.autograd.grad(y, x)[0] == 0.5


def test_one_tensor_that_is_passed_twice_has_two_gradients():
    @tg.kernel
    def product(a, b, out):
        out[0] = a[0] * b[0] ** 2

    x = torch.full((1,), 3.0, requires_grad=True)
    for other, expected in ((x, 27), (x.detach(), 9)):
        product(x, other, out := torch.zeros(1))
        assert torch.autograd.grad(out, x)[0] == expected


def test_the_author_can_stop_a_gradient_or_give_a_rule():
    @tg.kernel
    def quantised(x, out):
        value = tg.load(tg.whole(x))
        tg.store(tg.whole(out), tg.with_gradient_of(tg.round(value), value) * tg.stop_gradient(value))

    x = torch.tensor([0.25, 1.75], requires_grad=True)
    quantised(x, out := torch.zeros(2))
    assert (out.tolist(), torch.autograd.grad(out.sum(), x)[0].tolist()) == ([0, 3.5], [0.25, 1.75])


def test_a_sigmoid_that_saturates_has_a_finite_gradient():
    x = torch.tensor([[-200.0, 200.0]], requires_grad=True)
    flat_silu(x, y := torch.empty(1, 2))
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [[0, 1]]


def through_bits(x, out):
    out[0] = (x[0].bitcast(tg.i32) & 0x7FFFFFFF).bitcast(tg.f32)  # here: bitcast has no derivative


def by_atomic_max(x, out):
    tg.atomic_max(out.at(0), x[0])  # here: this atomic operation has no derivative


def through_shared_memory(x, out):
    buffer = tg.shared(1)
    buffer[0] = x[0]  # here: through shared
    out[0] = buffer[0]


def reads_its_own_result(x, out):
    out[0] = x[0]
    out[0] = tg.sin(out[0])  # here: cannot be read again


@pytest.mark.parametrize("function", [through_bits, by_atomic_max, through_shared_memory, reads_its_own_result])
def test_what_has_no_derivative_is_an_error_at_its_line(function):
    tg.kernel(function)(torch.ones(1, requires_grad=True), out := torch.zeros(1))
    with pytest.raises(tegula.Error) as caught:
        out.backward()
    line = Path(__file__).read_text().splitlines()[int(str(caught.value).split(":")[1]) - 1]
    assert (line.partition("# here: ")[2] or "no such mark") in str(caught.value)


def test_a_loaded_kernel_has_a_derived_gradient(root):
    kernel = tegula.load(root / "examples/irregular/stencils.cpp", differentiable=True).by_windows
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((19, 37), (5, 5))]
    kernel(*inputs, out := torch.empty(19, 37), 8, 16)
    expected = torch.conv2d(*(x.double()[None, None] for x in inputs), padding=2)[0, 0]
    ours, theirs = (torch.autograd.grad(y.sin().sum(), inputs) for y in (out, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("name", gradients.CASES)
def test_the_benchmarks_cases_are_right(name, device):
    stage = Stage(is_small=True, device=device)
    assert gradients.checked(gradients.CASES[name](stage), stage).isfinite().all()
