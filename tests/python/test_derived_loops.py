"""Derived gradients that take several stages, or what the forward kernel has saved. Against autograd in f64."""

import itertools
import json
import math

import pytest
import torch
import torch._dynamo.testing
from gradient_cases import example

import tegula
import tegula.language as tg


def leaves(device, dtype, *shapes):
    return [torch.randn(shape, device=device).to(dtype).requires_grad_() for shape in shapes]


def on(kernel, device):
    return kernel.simulate if device == "cpu" else kernel


def assert_gradients(out, expected, inputs, tolerance):
    above = torch.randn_like(out)
    pairs = zip(
        torch.autograd.grad(out, inputs, above), torch.autograd.grad(expected, inputs, above.double()), strict=True
    )
    for got, wanted in [(out, expected), *pairs]:
        assert (got.double() - wanted).norm() <= tolerance * wanted.double().norm()


def remarks_of(kernel, *arguments):
    report = json.loads(kernel.explain(*arguments, backward=True, format="json"))
    return " ".join(remark["text"] for each in report["kernels"] for remark in each["remarks"])


@tg.kernel
def attention(q, k, v, temperature, out, lse, reach: tg.Tile, m=128, n=128):
    """Heads may share their keys. A query sees the `reach` keys before its own place, so the first one sees none."""
    depth, exact = q.constant_size(2), tg.f64 if q.dtype == tg.f64 else tg.f32
    h, i = tg.grid(q.size(0), tg.ceil_div(q.size(1), m))
    group = q.constant_size(0) // k.constant_size(0)
    K, V = k[h // group].tiles(n, depth), v[h // group].tiles(n, depth)
    queries, softmax = tg.load(q[h].tile((m, depth), (i, 0))), tg.OnlineSoftmax(m, depth, temperature[0], exact)
    for j in range(max(i * m - reach, 0) // n, tg.ceil_div((i + 1) * m, n)):
        age = i * m + tg.arange(m)[:, None] - (j * n + tg.arange(n))
        softmax.add(tg.where(0 < age <= reach, queries @ tg.load(K[j, 0]).T, -math.inf), tg.load(V[j, 0]))
    tg.store(out[h].tile((m, depth), (i, 0)), softmax.result())
    tg.store(lse[h].tile(m, i), softmax.log_sum_exp())


def attended(q, k, v, temperature, reach):
    k, v = (x.double().repeat_interleave(len(q) // len(k), 0) for x in (k, v))
    age = torch.arange(1, q.size(1), device=q.device)[:, None] - torch.arange(k.size(1), device=q.device)
    scores = (q[:, 1:].double() @ k.mT * temperature).masked_fill((age <= 0) | (age > reach), -math.inf)
    return torch.nn.functional.pad(scores.softmax(2) @ v, (0, 0, 1, 0)), scores.logsumexp(2)


def attention_inputs(device, dtype, key_heads, length=200):
    inputs = leaves(device, dtype, (2, length, 32), *[(key_heads, length, 32)] * 2)
    return [*inputs, torch.full((1,), 0.2, device=device, dtype=torch.promote_types(dtype, torch.float32))]


@pytest.mark.parametrize(
    ("key_heads", "reach", "m", "n"), [(2, 1000, 192, 128), (1, 70, 128, 64), (2, 2**63 - 1, 64, 128)]
)
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_attention_with_any_band_and_a_row_that_sees_nothing(key_heads, reach, m, n, is_deterministic, device):
    inputs = attention_inputs(device, torch.bfloat16, key_heads)
    out, lse = torch.empty_like(inputs[0]), torch.empty(2, 200, device=device)
    torch.use_deterministic_algorithms(is_deterministic)
    try:
        on(attention, device)(*inputs, out, lse, reach, m, n)
        assert_gradients(out, attended(*inputs, reach)[0], inputs[:3], 0.02)
    finally:
        torch.use_deterministic_algorithms(False)
    assert lse[:, 0].tolist() == [-math.inf] * 2


def test_attention_has_gradients_through_its_temperature_and_log_sum_exp_to_second_order(device):
    inputs = attention_inputs(device, torch.float64, 2, 21)
    inputs[3].requires_grad_()

    def ours(*given):
        attention(*given, out := torch.empty_like(given[0]), lse := given[0].new_empty(2, 21), 9, 8, 8)
        return out, lse[:, 1:]

    def derivatives(function):
        loss = sum(x.sin().sum() for x in function(*inputs))
        plain = torch.autograd.grad(loss, inputs, retain_graph=True)
        first = torch.autograd.grad(loss, inputs, create_graph=True)
        return plain, torch.autograd.grad(sum(x.sin().sum() for x in first), inputs)

    torch.testing.assert_close(derivatives(ours), derivatives(lambda *given: attended(*given, 9)))


def test_a_softmax_that_a_second_loop_looks_at(device):
    @tg.kernel
    def twice(x, out):
        row, softmax, seen = tg.grid(x.size(0)), tg.OnlineSoftmax(1, 0, dtype=x.dtype), tg.zeros(1, x.dtype)
        for k in range(x.size(1) // 4):
            softmax.add(tg.load(x.tile((1, 4), (row, k))).fill(0))
        for k in range(x.size(1) // 4):
            softmax.add(tg.load(x.tile((1, 4), (row, k))).fill(0))
            seen += softmax.log_sum_exp()
        tg.store(out.tile(1, row), seen * softmax.log_sum_exp())

    (x,) = leaves(device, torch.float64, (3, 8))
    twice(x, out := x.new_empty(3))
    half, whole = (torch.cat([x, x[:, :count]], 1).logsumexp(1) for count in (4, 8))
    assert_gradients(out, (half + whole) * whole, [x], 1e-12)


def test_saving_residuals_does_not_change_the_results(device):
    inputs = attention_inputs(device, torch.float16, 2)
    results = []
    for records in (True, False):
        with torch.set_grad_enabled(records):
            attention(*inputs, out := torch.empty_like(inputs[0]), torch.empty(2, 200, device=device), 50)
        results.append(out)
    assert torch.equal(*results)


def test_only_the_queries_gradient_takes_atomics_and_none_does_if_it_must_repeat():
    arguments = [
        *attention_inputs("cpu", torch.bfloat16, 2),
        torch.empty(2, 200, 32).bfloat16(),
        torch.empty(2, 200),
        99,
    ]
    assert remarks_of(attention, *arguments).count("added by atomics") == 1
    assert "saves 9216 bytes of what this loop gives" in remarks_of(attention, *arguments)
    torch.use_deterministic_algorithms(True)
    try:
        assert "atomic" not in attention.explain(*arguments, backward=True, format="ir")
    finally:
        torch.use_deterministic_algorithms(False)


def test_attentions_gradient_has_the_shape_of_a_hand_written_one():
    """The scores are computed transposed, and the sums for the keys and the values stay in their accumulators."""
    kernel = example("attention_variants.py", "plain_attention")
    tensors = torch.empty(4, 2, 32, 1024, 128, dtype=torch.bfloat16)
    text = kernel.explain(*tensors, 0.1, backward=True, format="ir", after="plan_dots", target="sm_90a")
    dots = [line for line in text.split("kernel plain_attention_2_backward")[1].splitlines() if "= dot " in line]
    assert [sum(part in dot for dot in dots) for part in ("unit=wgmma", "transposes_result", ": f32[128,128]")] == [
        5,
        2,
        2,
    ]
    assert not any("f32(0)" in dot for dot in dots if ": f32[128,128]" in dot)


def test_a_gradient_takes_smaller_tiles_on_a_chip_with_less_shared_memory():
    kernel = example("python/tutorials/flash_attention.py", "attention")
    tensors = torch.empty(4, 2, 32, 1024, 128, dtype=torch.bfloat16)
    assert "bf16[32,128]" in kernel.explain(*tensors, True, 128, 64, backward=True, format="ir", target="sm_86")


def test_a_relu_of_a_product_has_no_slope_at_zero():
    kernel = example("python/forward_only.py", "mlp")
    x, weights = (
        torch.zeros(5, 16, requires_grad=True),
        [torch.ones(shape) for shape in ((16, 16), (0, 16, 16), (16, 16))],
    )
    kernel(x, *weights, y := torch.empty(5, 16), 16)
    assert not torch.autograd.grad(y.sum(), x)[0].any()


@pytest.mark.parametrize("shape", [(200, 136, 264), (1100, 24, 40)])
def test_products_have_stored_gradients_in_tiles_of_their_own(shape, device):
    rows, depth, columns = shape
    x, w1, w2 = inputs = leaves(device, torch.bfloat16, (rows, depth), (columns, depth), (columns, depth))
    kernel, out = example("gallery/dual_gemm.py", "dual_gemm"), x.new_empty(rows, columns)
    assert "atomic" not in kernel.explain(*inputs, out, 128, 128, 32, backward=True, format="ir")
    on(kernel, device)(*inputs, out, 128, 128, 32)
    assert_gradients(
        out, torch.nn.functional.silu(x.double() @ w1.double().T) * (x.double() @ w2.double().T), inputs, 0.01
    )


@tg.kernel
def squashed_product(a, b, c, m=16):
    i, total = tg.grid(tg.ceil_div(a.size(0), m)), tg.zeros((m, 16), a.dtype)
    for k in range(0, a.size(1), 8):
        total += tg.load(a.window((m, 8), (i * m, k))) @ tg.load(b.window((8, 16), (k, 0)))
    tg.store(c.tile((m, 16), (i, 0)), tg.tanh(total))


def test_residuals_follow_the_sizes_of_a_dynamic_graph(device):
    torch._dynamo.reset()
    counter = torch._dynamo.testing.CompileCounterWithBackend("aot_eager")

    @torch.compile(fullgraph=True, dynamic=True, backend=counter)
    def function(a, b):
        squashed_product(a, b, c := a.new_empty(len(a), b.size(1)))
        return c

    for rows, depth in ((37, 20), (200, 9), (64, 50)):
        a, b = leaves(device, torch.float64, (rows, depth), (depth, 11))
        assert_gradients(function(a, b), torch.tanh(a @ b), [a, b], 1e-12)
    assert counter.frame_count == 1


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_tuned_kernel_with_residuals(is_compiled, device):
    kernel = tg.tune(m=[8, 32])(squashed_product)

    def function(a, b):
        kernel(a, b, c := a.new_empty(len(a), b.size(1)))
        return c

    a, b = leaves(device, torch.float64, (70, 20), (20, 11))
    run = torch.compile(function, fullgraph=True, backend="aot_eager") if is_compiled else function
    assert_gradients(run(a, b), torch.tanh(a @ b), [a, b], 1e-12)


def test_a_loop_of_dots_that_is_not_exchanged_says_why():
    @tg.kernel
    def some_steps(a, b, c, steps):
        i, total = tg.grid(c.tiles(16, 16).count(0)), tg.zeros((16, 16))
        for k in range(steps[i]):
            total += tg.load(a.tile((16, 16), (i, k))) @ tg.load(b.tile((16, 16), (k, 0)))
        tg.store(c.tile((16, 16), (i, 0)), total)

    arguments = *torch.empty(3, 64, 64), torch.ones(4, dtype=torch.int32)
    assert "not exchanged with the grid, since each block has an end of its own" in remarks_of(some_steps, *arguments)


@tg.kernel
def packed_attention(q, k, v, out, starts, m=64):
    """The keys before the diagonal have a loop of their own. Then come all the keys again."""
    b, i = tg.grid(starts.size(0) - 1, 2)
    q, k, v, out = (x.narrow(0, starts[b], starts[b + 1] - starts[b]).tiles(m, 32) for x in (q, k, v, out))
    if i >= q.count(0):
        return
    queries, softmax = tg.load(q[i, 0]), tg.OnlineSoftmax(m, 32, 0.2)
    for end in (i, k.count(0)):
        for j in range(end):
            softmax.add(queries @ tg.load(k[j, 0]).T, tg.load(v[j, 0]))
    out[i, 0] = softmax.result()


def test_loops_of_dots_with_loaded_ends_under_a_guard(device):
    inputs, starts = leaves(device, torch.float16, *[(150, 32)] * 3), [0, 100, 100, 150]
    arguments = *inputs, torch.empty_like(inputs[0]), torch.tensor(starts, device=device)
    assert "not exchanged" not in remarks_of(packed_attention, *arguments)
    on(packed_attention, device)(*arguments)
    parts = []
    for first, last in itertools.pairwise(starts):
        q, k, v = (x[first:last].double() for x in inputs)
        tile = torch.arange(last - first, device=device) // 64
        parts.append((q @ k.T * 0.2 + (tile[:, None] > tile) * math.log(2)).softmax(1) @ v)
    assert_gradients(arguments[3], torch.cat(parts), inputs, 0.005)


@tg.kernel
def orbits(x, out, lengths, is_counted: bool):
    i = tg.grid(x.size(0))
    state = rate = tg.load(x[i].tile(8, 0)).fill(0)
    for _ in range(lengths.size(0) * 25 if is_counted else lengths[i]):
        state = tg.sin(state) + rate / 9
    tg.store(out[i].tile(8, 0), state)


@pytest.mark.parametrize(("is_counted", "tape"), [(False, "the first 32 iterations"), (True, "32 checkpoints")])
def test_a_recurrence_may_be_longer_than_its_tape(is_counted, tape, device):
    (x,), lengths = leaves(device, torch.float64, (4, 7)), torch.tensor([0, 31, 33, 100], device=device)
    assert f"a tape of 64 bytes for each of {tape}" in remarks_of(orbits, x, torch.empty_like(x), lengths, is_counted)
    on(orbits, device)(x, out := torch.empty_like(x), lengths, is_counted)
    expected = x
    for step in range(100):
        expected = torch.where((step < lengths[:, None]) | is_counted, expected.sin() + x / 9, expected)
    assert_gradients(out, expected, [x], 1e-12)


@pytest.mark.parametrize("name", ["by_windows", "by_slices"])
def test_a_stencils_gradient_is_a_gather(name, device):
    kernel, inputs = example("irregular/stencils.py", name), leaves(device, torch.float32, (19, 37), (5, 5))
    out = torch.empty(19, 37, device=device)
    assert "atomic" not in kernel.explain(*inputs, out, 8, 16, backward=True, format="ir")
    on(kernel, device)(*inputs, out, 8, 16)
    assert_gradients(out, torch.conv2d(*(x.double()[None, None] for x in inputs), padding=2)[0, 0], inputs, 1e-5)


@pytest.mark.parametrize("rows", [[[0, 5], [5, 0], [7, 30]], [[0, 9], [8, 20], [2, 3]]], ids=["apart", "overlapping"])
def test_ragged_rows_may_overlap(rows, device):
    @tg.kernel
    def sums(x, out, rows):
        i, total = tg.grid(rows.size(0)), tg.zeros(8, x.dtype)
        for k in range(tg.ceil_div(rows[i, 1], 8)):
            total += tg.sin(tg.load(x.narrow(0, rows[i, 0], rows[i, 1]).tile(8, k))).fill(0)
        out[i] = total.sum() ** 2

    (x,), table = leaves(device, torch.float64, 40), torch.tensor(rows, device=device)
    assert "stored if each block's range ends before" in remarks_of(sums, x, x.new_empty(3), table)
    on(sums, device)(x, out := x.new_empty(3), table)
    assert_gradients(out, torch.stack([x[at : at + count].sin().sum() ** 2 for at, count in rows]), [x], 1e-12)


def product(x, w, y, m, prepare=lambda tile: tile, is_needed=lambda i: True):
    i, total = tg.grid(y.tiles(m, 64).count(0)), tg.zeros((m, 64))
    if is_needed(i):
        for k in range(x.tiles(m, 64).count(1)):
            total += prepare(tg.load(x.tile((m, 64), (i, k)))) @ tg.load(w.tile((64, 64), (k, 0)))
        y.tiles(m, 64)[i, 0] = total


def stencil_in_a_loop(x, w, y):
    i, total = tg.grid(y.tiles(8, 64).count(0)), tg.zeros((8, 64))
    for tap in range(w.size(0)):
        total += tg.load(x.window((8, 64), (8 * i + tap, 0))).fill(0)
    y.tiles(8, 64)[i, 0] = total


def ragged_rows_read_twice(x, w, y):
    i = tg.grid(y.size(0))
    rows = x.narrow(0, w[i, 0].to(tg.i64), 9)
    y.tiles(1, 64)[i, 0] = sum(tg.load(rows.window((8, 64), (at, 0))) for at in (0, 1)).sum(0, keepdims=True)


def long_rows(x, w, y):
    i = tg.grid(x.size(0))
    row = tg.load(x.tile((1, 8192), (i, 0)))
    y.tiles(1, 8192)[i, 0] = (row - row.max()) / row.sum()


def running_softmax(x, w, y):
    i, top, total = tg.grid(x.size(0)), tg.zeros(()), tg.zeros(())
    for k in range(x.size(1) // 8):
        scores = tg.load(x[i].tile(8, k)).fill(0)
        higher = tg.maximum(top, scores.max())
        top, total = higher, total * tg.exp(top - higher) + tg.exp(scores - higher).sum()
    y[i, 0] = total


def softmax_that_stores(x, w, y):
    i, softmax = tg.grid(x.size(0)), tg.OnlineSoftmax(1, 0)
    for k in range(x.size(1) // 8):
        softmax.add(tg.load(x.tile((1, 8), (i, k))).fill(0))
        y[i].tiles(1)[k] = softmax.log_sum_exp()


@pytest.mark.parametrize(
    ("function", "constants", "remark"),
    [
        (product, [48], "sums in steps of 48"),
        (product, [64, lambda tile: tg.cumsum(tile, 0)], "keeps the forward kernel's tiles along its sum"),
        (product, [64, lambda tile: tile, lambda i: i % 3 == 0], "does not become that loop's bounds"),
        (stencil_in_a_loop, [], "not gathered, since the kernel has a loop on the device"),
        (ragged_rows_read_twice, [], "ragged rows is not stored, since the loads do not take each element once"),
        (long_rows, [], "a block moves 65536 bytes"),
        (running_softmax, [], "an OnlineSoftmax has a much faster gradient"),
        (softmax_that_stores, [], "An OnlineSoftmax needs no recurrence if"),
    ],
)
def test_a_gradient_says_what_it_gave_up(function, constants, remark):
    assert remark in remarks_of(tg.kernel(function), *torch.empty(3, 256, 256), *constants)


def test_only_a_gradient_with_a_rare_path_has_its_registers_capped():
    def is_capped(is_counted):
        arguments = *torch.empty(2, 1 << 16, 7), torch.empty(1 << 16, dtype=torch.int32), is_counted
        return "resident_blocks" in orbits.explain(*arguments, backward=True, format="ir", after="pack_indices")

    assert is_capped(False)
    assert not is_capped(True)


def test_a_row_that_is_read_twice_needs_no_atomics(device):
    @tg.kernel
    def softmax(x, y):
        row, online = tg.grid(x.size(0)), tg.OnlineSoftmax(1, 0, dtype=x.dtype)
        X, Y = x.tiles(1, 64), y.tiles(1, 64)
        for k in range(X.count(1)):
            online.add(tg.load(X[row, k]).fill(-math.inf))
        for k in range(X.count(1)):
            Y[row, k] = tg.exp(tg.load(X[row, k]) - online.log_sum_exp())

    (x,) = leaves(device, torch.float64, (3, 150))
    assert "atomic" not in softmax.explain(x, torch.empty_like(x), backward=True, format="ir")
    on(softmax, device)(x, y := torch.empty_like(x))
    assert_gradients(y, x.softmax(1), [x], 1e-12)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: tg.OnlineSoftmax(4, 8).add(tg.zeros((5, 3)), tg.zeros((3, 8))), r"scores of shape \(4,N\)"),
        (lambda: tg.OnlineSoftmax(4, 8).add(tg.zeros((4, 3)), tg.zeros((3, 9))), "need values that are floats"),
        (lambda: tg.OnlineSoftmax(4, 8).add(tg.zeros((4, 3))), "takes values with its scores"),
        (lambda: tg.OnlineSoftmax(4, 0).result(), "has only a log_sum_exp"),
        (lambda: tg.OnlineSoftmax(4, 8, dtype=tg.f16), "sums in f32 or f64"),
        (lambda: tg.OnlineSoftmax(4, 8, tg.zeros(4)), "scale is a scalar"),
    ],
)
def test_an_online_softmax_names_a_mistake(use, message):
    @tg.kernel
    def kernel(x):
        use()

    with pytest.raises(tegula.Error, match=message):
        kernel(torch.empty(1))
