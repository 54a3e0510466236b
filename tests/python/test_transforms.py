"""tegula.torch under all that can watch a call in PyTorch: transforms, tracers and modes."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.func import functionalize, grad, jacrev, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_cases import CASES, arguments, needs_jit

import tegula
import tegula.torch as T

pytestmark = [
    pytest.mark.filterwarnings("error:There is a performance drop"),
    pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated"),
]


def case(name, device="cpu"):
    """The call is made once beforehand, so that there is a shortcut which a later call could wrongly take."""
    ours, theirs, shapes = CASES[name]
    inputs = [x.detach() for x in arguments(shapes, device)]
    ours(*inputs)
    return ours, theirs, inputs


def gradients_of(function, count):
    return grad(lambda *x: function(*x).sin().sum(), tuple(range(count)))


def by_loop(function, dims, inputs):
    """What `vmap` should give for a batch of 3, without relying on PyTorch's own rules for it."""
    results = [
        function(*(x if d is None else x.select(d, i) for x, d in zip(inputs, dims, strict=True))) for i in range(3)
    ]
    return (
        tuple(map(torch.stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else torch.stack(results)
    )


@pytest.mark.parametrize("name", CASES)
def test_grad_and_jacrev(name, device):
    ours, theirs, inputs = case(name, device)
    assert_close(gradients_of(ours, len(inputs))(*inputs), gradients_of(theirs, len(inputs))(*inputs))
    expected = torch.autograd.functional.jacobian(theirs, tuple(inputs))
    assert_close(jacrev(ours, tuple(range(len(inputs))))(*inputs), expected)
    assert_close(jacrev(ours)(*inputs), expected[0])


@pytest.mark.parametrize("name", CASES)
def test_vmap_over_each_argument_and_with_gradients(name, device):
    ours, theirs, inputs = case(name, device)
    count = len(inputs)
    for dims in {(0,) * count, *(tuple(1 if i == j else None for i in range(count)) for j in range(count))}:
        batch = [x if d is None else torch.stack([x, -x, x / 2], d) for x, d in zip(inputs, dims, strict=True)]
        assert_close(vmap(ours, dims)(*batch), by_loop(theirs, dims, batch))
        assert_close(vmap(gradients_of(ours, count), dims)(*batch), by_loop(gradients_of(theirs, count), dims, batch))
        expected = gradients_of(lambda *x, dims=dims: by_loop(theirs, dims, x), count)(*batch)
        assert_close(gradients_of(vmap(ours, dims), count)(*batch), expected)


def test_vmap_of_attention(device):
    q, k = torch.randn(3, 2, 2, 5, 16, device=device), torch.randn(2, 2, 7, 16, device=device)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), k.double())
    assert_close(vmap(lambda each: T.attention(each, k, k))(q).double(), expected, atol=1e-5, rtol=0)


def test_vmap_does_not_take_the_batch_for_a_missing_axis():
    x = torch.ones(2, 2)
    with pytest.raises(tegula.Error, match="2 or more axes, but each example has 1"):
        vmap(T.transpose)(x)
    with pytest.raises(tegula.Error, match="2 or more axes, but each example has 0"):
        vmap(lambda number: T.matmul(x, number))(x[0])
    assert vmap(vmap(lambda number: T.softmax(number, 0)))(x).equal(x)


def test_transforms_compile():
    ours, theirs, (x, weight) = case("rms_norm")
    for transformed in (lambda f: gradients_of(f, 2), lambda f: vmap(gradients_of(f, 2), (0, None))):
        torch.compiler.reset()
        compiled = torch.compile(transformed(ours), fullgraph=True, backend="aot_eager")
        assert_close(compiled(x, weight), transformed(theirs)(x, weight))


def with_dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


@pytest.mark.parametrize("name", CASES)
def test_forward_mode_is_refused(name):
    ours, theirs, inputs = case(name)

    def of_last(x):
        return ours(*map(torch.nn.Parameter, inputs[:-1]), x)

    x = inputs[-1]
    for attempt in (
        lambda: jvp(of_last, (x,), (x,)),
        lambda: with_dual(of_last, x),
        lambda: torch.func.hessian(lambda y: of_last(y).sum())(x),
        lambda: jvp(vmap(of_last), (x[None],), (x[None],)),
    ):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            attempt()
    # A call that no tangent reaches is not in the way.
    one = torch.ones((), dtype=torch.float64)
    assert_close(jvp(lambda t: t * of_last(x), (one,), (one,))[1], theirs(*inputs))
    assert_close(with_dual(lambda t: t * of_last(x), one), theirs(*inputs))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_forward_mode_is_refused_when_compiled_and_by_the_operators(backend):
    x = torch.ones(2, 2)

    def product(a):
        return T.matmul(x, a)

    for attempt in (
        torch.compile(lambda: jvp(product, (x,), (x,)), backend=backend),
        torch.compile(lambda: with_dual(product, x), backend=backend),
        lambda: with_dual(torch.compile(product, backend=backend), x),
        lambda: jvp(lambda a: torch.ops.tegula.add(a, x), (x,), (x,)),
    ):
        torch.compiler.reset()
        with pytest.raises(RuntimeError, match=r"(?i)forward.mode"):
            attempt()


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


TRACERS = {
    "real": lambda f, x: make_fx(f)(*x),
    "fake": lambda f, x: make_fx(f, tracing_mode="fake")(*x),
    "symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(*x),
    "pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(*x),
    "functionalize": lambda f, x: make_fx(functionalize(f))(*x),
    "export": lambda f, x: torch.export.export(Wrapped(f), tuple(x)).module(),
    "strict export": lambda f, x: torch.export.export(Wrapped(f), tuple(x), strict=True).module(),
    "jit": lambda f, x: torch.jit.trace(Wrapped(f), tuple(x), check_trace=False),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", [pytest.param(each, marks=needs_jit if each == "jit" else ()) for each in TRACERS])
@pytest.mark.parametrize("name", CASES)
def test_a_traced_graph_has_the_kernel(name, tracer):
    ours, theirs, inputs = case(name)
    graph = TRACERS[tracer](lambda *x: ours(*x), inputs)
    assert "tegula" in graph.code
    others = [x / 2 for x in inputs]
    assert_close(graph(*others), theirs(*others))


@pytest.mark.parametrize("kind", [TorchFunctionMode, TorchDispatchMode])
@pytest.mark.parametrize("name", CASES)
def test_a_mode_sees_the_operator(name, kind):
    seen = []

    def note(self, function, types, given=(), named=None):
        seen.append(str(function))
        return function(*given, **(named or {}))

    ours, theirs, inputs = case(name)
    with type("Noting", (kind,), {"__torch_function__" if kind is TorchFunctionMode else "__torch_dispatch__": note})():
        result = ours(*inputs)
    assert sum(each.startswith("tegula.") for each in seen) == 1
    assert_close(result, theirs(*inputs))


def test_a_subclass_keeps_its_type():
    class Tagged(torch.Tensor):
        pass

    ours, theirs, inputs = case("add")
    result = ours(inputs[0], inputs[1].as_subclass(Tagged))
    assert type(result) is Tagged
    assert_close(result.as_subclass(torch.Tensor), theirs(*inputs))


def test_a_frame_that_dynamo_skips_still_runs():
    _, theirs, inputs = case("layer_norm")
    skipped = torch.compiler.disable(lambda *x: torch.ops.tegula.norm(*x, 1e-5, True), recursive=False)
    flat = [inputs[0].flatten(1), inputs[1].flatten(), inputs[2].flatten().requires_grad_()]
    result = torch.compile(lambda *x: skipped(*x) + 1, backend="eager")(*flat)
    assert_close(result, theirs(*inputs).flatten(1) + 1)
