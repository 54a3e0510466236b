"""An author's kernels under autograd, torch.compile, torch.export and CUDA graphs; the tuner; and the tutorials."""

import dataclasses
import pickle
import runpy
from pathlib import Path

import pytest
import torch
from test_package import python
from torch.fx.experimental.proxy_tensor import make_fx

import tegula
import tegula.language as tg

TUTORIALS = sorted((Path(__file__).parents[2] / "examples/python/tutorials").glob("*.py"))


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_each_tutorial_checks_itself(path, device):
    assert "assert" in path.read_text()
    runpy.run_path(str(path))["main"](device)


@dataclasses.dataclass(frozen=True)
class Options:
    block: int = 256
    dtype: tg.DType = tg.f32


DEFAULTS = Options()


def square(x):
    return x * x


@tg.kernel
def affine(x, out, scale, shift: tg.Tile, *, options=DEFAULTS, activation=square):
    i = tg.grid(out.tiles(options.block))
    value = tg.load(x.tile(options.block, i)).to(options.dtype)
    tg.store(out.tile(options.block, i), activation(value) * scale + shift)


class Model(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        affine(x + 1, out, 0.5, x.size(0), options=Options(64, tg.f64))
        affine(out[1:], out[1:], scale=2.0, shift=0, activation=tg.abs)
        return out * 3


def modelled(x):
    out = (x + 1) ** 2 * 0.5 + len(x)
    return torch.cat([out[:1], out[1:].abs() * 2]) * 3


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_one_compiled_graph_serves_every_size(backend, device):
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (100, 333, 1024):
            x = torch.randn(size, device=device)
            torch.testing.assert_close(compiled(x), modelled(x))


def test_compiled_graphs_follow_their_constants_and_write_their_inputs(device):
    @torch.compile(fullgraph=True, backend="aot_eager")
    def call(x, out, activation, block):
        affine(x, out, 1.0, 0, options=Options(block), activation=activation)

    x, out = torch.randn(50, device=device), torch.empty(50, device=device)
    for power, block in ((2, 32), (3, 32), (3, 64), (3, 128)):
        call(x, out, (lambda n: lambda value: value**n)(power), block)
        torch.testing.assert_close(out, x**power)


def test_a_graph_follows_a_dtype_a_kernel_and_a_function_that_are_passed():
    @torch.compile(fullgraph=True, backend="aot_eager")
    def call(x, out, activation, dtype):
        affine(x, out, 1.0, 0, options=Options(32, dtype), activation=activation)

    x, out = torch.randn(50) * 9, torch.empty(50)
    for activation, same in ((tg.abs, torch.abs), (tg.floor, torch.floor), (tg.kernel(square), square)):
        for dtype in (torch.float32, torch.float16):
            call(x, out, activation, dtype)
            torch.testing.assert_close(out, same(x.to(dtype)).float(), atol=0, rtol=2e-3)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_runs_in_another_process(strict, tmp_path):
    sizes = {"x": {0: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(Model(), (torch.randn(100),), dynamic_shapes=sizes, strict=strict)
    x = torch.linspace(0, 1, 333)
    torch.testing.assert_close(program.module()(x), modelled(x))
    torch.export.save(program, tmp_path / "model.pt2")
    script = f"""if True:
        import sys, torch, tegula.torch
        sys.path.append({str(Path(__file__).parent)!r})
        print(float(torch.export.load(sys.argv[1]).module()(torch.linspace(0, 1, 333)).sum()))
    """
    assert float(python("-c", script, tmp_path / "model.pt2").stdout) == pytest.approx(float(modelled(x).sum()))


def test_tracers_modes_and_meta_tensors_see_the_call():
    x = torch.randn(40)
    Model()(x)
    torch.testing.assert_close(make_fx(Model())(x * 2)(x), modelled(x))
    assert Model()(x.to("meta")).shape == x.shape
    with torch.device("cpu"), torch.inference_mode():
        torch.testing.assert_close(Model()(x), modelled(x))


@pytest.mark.parametrize("mode", ["by hand", "reduce-overhead"])
def test_cuda_graphs_replay_a_kernel(mode):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    x, graph = torch.randn(1000, device="cuda"), torch.cuda.CUDAGraph()
    if mode == "by hand":
        with torch.cuda.graph(graph):
            out = Model()(x)
    for _ in range(4):
        x.normal_()
        if mode == "by hand":
            graph.replay()
        else:
            out = torch.compile(Model(), mode=mode, fullgraph=True)(x)
        torch.testing.assert_close(out, modelled(x))


def test_a_repeated_launch_follows_its_scalars_and_keeps_every_check(device):
    @tg.kernel
    def head(x, out, count: tg.Tile, scale):
        assert count <= x.size(0), "too many"
        i = tg.grid(count)
        out[i] = x[i] * scale

    x = torch.arange(16.0, device=device)
    for count, scale in ((4, 1.0), (4, 2.0), (4, 3.0), (2, 4.0), (8, 5.0), (0, 6.0)):
        out = torch.zeros(8, device=device)
        head(x[:8], out, count, scale)
        assert out.tolist() == [i * scale * (i < count) for i in range(8)]
        assert out._version == 1
    with pytest.raises(tegula.Error, match="too many"):
        head(x[:8], out, 9, 1.0)
    with pytest.raises(tegula.Error, match=r"out of head.* overlaps x"):
        head(x[:8], x[4:12], 4, 1.0)
    head(x[:8], x[:8], 4, 2.0)
    assert x.tolist() == [0, 2, 4, 6, *range(4, 16)]


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad])
def test_transforms_are_refused_with_advice(transform):
    with pytest.raises(tegula.Error, match="give its grid an axis for the batch"):
        transform(lambda x: Model()(x.flatten()).sum())(torch.ones(2, 3))


def with_backward(function):
    @tg.kernel
    def product_and_sum(inputs, product, total, weight=1.0):
        a, b = (tg.load(tg.whole(x)) for x in inputs)
        tg.store(tg.whole(product), a * b * weight)
        tg.atomic_add(tg.whole(total), a + b)

    product_and_sum.backward(function)
    return product_and_sum


def gradients(grad, inputs, weight):
    grad.inputs = [grad.product * other * weight + grad.total for other in reversed(inputs)]
    grad.total = grad.total


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_backward_function_serves_lists_views_and_sums(backend, device):
    kernel = with_backward(gradients)

    def function(a, b, c):
        both = torch.stack([c, c * 2])
        kernel([a, b], both[0], both[1], weight=3.0)
        return both.sin()

    inputs = [torch.randn(7, dtype=torch.float64, device=device, requires_grad=True) for _ in range(3)]
    a, b, c = inputs
    expected = torch.stack([a * b * 3, c * 2 + a + b]).sin()
    result = (torch.compile(function, fullgraph=True, backend=backend) if backend else function)(*inputs)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(torch.autograd.grad(result.sum(), inputs), torch.autograd.grad(expected.sum(), inputs))
    if backend is None:
        assert torch.autograd.gradgradcheck(function, inputs)


def test_a_gradient_is_never_silently_wrong():
    a, b = torch.ones(3, requires_grad=True), torch.ones(3)
    product, total = torch.zeros(3), torch.zeros(3)
    with_backward(lambda grad: None)([a, b], product, total)
    with pytest.raises(tegula.Error, match="gives no gradient for inputs"):
        product.sum().backward()
    total = a * 2
    with_backward(lambda grad: grad.inputs)([b, b], torch.zeros(3), total)
    with pytest.raises(tegula.Error, match="no gradient for what total held before the call"):
        total.sum().backward()
    kernel, copy = with_backward(gradients), a * 1
    with pytest.raises(tegula.Error, match="a leaf that needs a gradient"):
        kernel([b, b], a, torch.zeros(3))
    with pytest.raises(tegula.Error, match="both its inputs and its product"):
        kernel([copy, b], copy, torch.zeros(3))
    kernel([a, b], product := torch.zeros(3), torch.zeros(3))
    affine(b, b, 1.0, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with pytest.raises(TypeError, match="has no parameter other"):
        with_backward(lambda grad, other: None)


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_a_backward_function_gets_what_the_kernel_overwrote(backend):
    @tg.kernel
    def cube(y):
        y[0] **= 3

    def function(x):
        y = x * 2
        cube(y)
        return y

    cube.backward(lambda grad, y: setattr(grad, "y", grad.y * 3 * y**2))
    x = torch.full((1,), 1.5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad((torch.compile(function, backend=backend) if backend else function)(x), x)[0] == 54
    assert torch.autograd.gradgradcheck(function, x)


def test_one_graph_serves_every_value_of_an_annotated_float(device):
    @torch.compile(fullgraph=True, dynamic=True)
    def step(x, rate):
        affine(x, x, 1.0, rate, activation=tg.abs)

    x = torch.zeros(5, dtype=torch.float64, device=device)
    for number in range(1, 12):
        step(x, 0.125 * number)
    assert x.tolist() == [0.125 * 66] * 5


def test_an_update_in_place_may_update_its_gradient_in_place():
    @tg.kernel
    def triple(y):
        y[0] *= 3

    triple.backward(lambda grad: setattr(grad, "y", grad.y.mul_(3)))
    a, b = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    z, y = b * 1, a * 1
    triple(y)
    (y + z).backward(torch.ones(1))
    assert (a.grad.item(), b.grad.item()) == (3, 1)


@pytest.mark.parametrize("has_backward", [False, True])
def test_a_graph_refuses_to_run_once_a_captured_value_has_made_it_wrong(has_backward):
    factor = 0

    @tg.kernel
    def scale(x, y, z):
        (z if factor else y)[0] = x[0] * factor

    if has_backward:
        scale.backward(lambda grad: setattr(grad, "x", grad.y * factor))
    compiled = torch.compile(lambda x: scale(x, *(out := [x * 0, x * 1])) or out, fullgraph=True, backend="aot_eager")
    x = torch.ones(1, requires_grad=has_backward)
    compiled(x)
    factor = 2
    with pytest.raises(tegula.Error, match="pass what changes as an argument"):
        compiled(x)


def test_loaded_kernels_take_keywords_and_keep_their_behaviour(root):
    path = root / "examples/python/swiglu.cpp"
    plain, seen = tegula.load(path).swiglu, tegula.load(path, differentiable=True).swiglu_backward
    gate, out = torch.zeros(5, requires_grad=True), torch.ones(5)
    plain(gate, out=out, value=torch.ones(5))
    assert (out.tolist(), out.requires_grad) == ([0] * 5, False)
    assert "swiglu.cpp" in plain.explain(out=out, value=out, gate=out, target="sm_80")
    with pytest.raises(TypeError, match="takes each of gate, value, out once"):
        plain(gate, out, gate=out)
    seen(gate, out, out, dgate := torch.ones(5), torch.ones(5))
    assert dgate.requires_grad
    assert pickle.loads(pickle.dumps(seen)) is seen


@tg.tune([{"block": 48}, {"block": 128, "threads": 64}, {"block": 1024}], repeats=[200, 1])
@tg.kernel
def accumulate(x, total, block, repeats, factor=1.0):
    assert block % 32 == 0
    i = tg.grid(total.tiles(block))
    value = tg.load(x.tile(block, i))
    for _ in tg.range(repeats):
        value = tg.sqrt(value * value)
    tg.store(total.tile(block, i), tg.load(total.tile(block, i)) + value * factor)


def test_the_tuner_skips_refusals_and_writes_once(device):
    x, total = torch.rand(1 << 22 if device == "cuda" else 300, device=device), None
    for function in (accumulate, torch.compile(lambda a, b: accumulate(a, b), fullgraph=True, backend="aot_eager")):
        total = torch.ones_like(x)
        function(x, total)
        function(x, total)
        torch.testing.assert_close(total, 1 + 2 * x)
    best = accumulate.best(x, total)
    assert best["repeats"] == 1 if device == "cuda" else best == {"block": 128, "threads": 64, "repeats": 200}
    assert "64 threads" in accumulate.explain(x[:10].cpu(), total[:10].cpu())
    with pytest.raises(TypeError, match="the tuner chooses block"):
        accumulate(x, total, block=64)
    with pytest.raises(TypeError, match="num_warps is neither a parameter of affine nor an option"):
        tg.tune(num_warps=[4])(affine)(x, total, 1.0, 0)
    with pytest.raises(AssertionError, match="block % 32"):
        tg.tune(block=[7, 9], repeats=[1])(accumulate.kernel)(x, total)


def test_a_loaded_kernel_is_tuned(root, device):
    kernel = tegula.load(root / "examples/irregular/sorting.cpp", differentiable=True).sort_rows
    x, out = torch.randn(50, 32, device=device), torch.empty(50, 32, device=device)
    tg.tune(rows=[0, 2, 4])(kernel)(x, out)
    assert torch.equal(out, x.sort().values)


def test_a_winner_is_kept_on_disk(tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    script = f"""if True:
        import sys, torch
        sys.path.append({str(Path(__file__).parent)!r})
        from test_kernels_in_torch import accumulate
        steps = []
        accumulate._progress = lambda done, total: steps.append(done)
        print(accumulate.best(*torch.rand(2, 1 << 20, device="cuda")), len(steps) > 0)
    """
    first, second = (python("-c", script, TEGULA_CACHE_DIR=str(tmp_path)).stdout for _ in range(2))
    assert first.replace("True", "False") == second != first
