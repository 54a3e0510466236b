"""Unusual tensors, arrays and numbers, at each of the three ways in: tegula.torch, tegula and a loaded kernel."""

import warnings

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode
from torch_cases import needs_jit

import tegula
import tegula.torch as T

SOURCE = """#include "tegula/tegula.h"
using namespace tegula;
void doubled(Tensor x, Tensor y) {
  auto [i] = grid(y.tiles({64}));
  store(y.tile({64}, {i}), 2 * load(x.tile({64}, {i})));
}
TEGULA_EXPORT(doubled);
void filled(Tensor y, Tile value, int times) { store(whole(y), (value * times).to(y.dtype())); }
TEGULA_EXPORT(filled);
void noise(Tensor y, Tile seed) { store(whole(y), random_bits(seed, arange(4))); }
TEGULA_EXPORT(noise);
void numbered(std::vector<Tensor> ys) {
  for (size_t i = 0; i < ys.size(); ++i) store(whole(ys[i]), i + 1);
}
TEGULA_EXPORT(numbered);
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernels") / "kernels.cpp"
    source.write_text(SOURCE)
    return tegula.load(source)


@pytest.fixture
def by_kernel(kernels):
    def double(x):
        out = torch.empty(8, device="cuda" if x.is_cuda else "cpu")
        kernels.doubled(x, out)
        return out

    return double


@pytest.fixture(params=["tegula", "kernel"])
def bare(request, by_kernel):
    """Doubles 8 floats without PyTorch's dispatcher. It has been called before, so it may have a shortcut."""
    double = by_kernel if request.param == "kernel" else lambda x: tegula.add(x, x)
    double(torch.ones(8))
    return double


@pytest.fixture(params=["tegula.torch", "tegula", "kernel"])
def double(request, by_kernel):
    return {"tegula.torch": lambda x: T.add(x, x), "tegula": lambda x: tegula.add(x, x), "kernel": by_kernel}[
        request.param
    ]


def negative_view(x):
    """The values of `x`, over memory that holds their negations."""
    view = torch.complex(x, -x).conj().imag
    assert view.is_neg()
    return view


def at_odd_address(x):
    return torch.frombuffer(bytearray(1 + x.nbytes), dtype=x.dtype, offset=1).copy_(x)


def in_inference_mode(x):
    with torch.inference_mode():
        return x.clone()


UNUSUAL = [negative_view, at_odd_address, in_inference_mode]
DOUBLED = list(range(0, 16, 2))


@pytest.mark.parametrize("make", UNUSUAL)
def test_unusual_tensors_are_read(make, double):
    double(torch.ones(16)[1::2])
    for _ in range(2):
        assert double(make(torch.arange(8.0))).tolist() == DOUBLED


@pytest.mark.parametrize("make", UNUSUAL)
def test_unusual_tensors_are_written(make, kernels):
    for run in (kernels.doubled, kernels.doubled.simulate):
        x, out = make(torch.arange(8.0)), make(torch.zeros(8))
        run(x, out)
        run(x, x)
        assert out.tolist() == x.tolist() == DOUBLED


def test_weights_at_an_odd_address_train():
    x, weight = torch.arange(8.0)[None], torch.nn.Parameter(at_odd_address(torch.full((8,), 2.0)))
    result = T.layer_norm(x, (8,), weight)
    result.sum().backward()
    normalised = (x.double() - 3.5) / (5.25 + 1e-5) ** 0.5
    torch.testing.assert_close([result, weight.grad], [2 * normalised.float(), normalised[0].float()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.frombuffer(bytearray(33), np.float32, offset=1),
        lambda: np.zeros(8, "u1,f4")["f1"],
        lambda: np.zeros(8, np.dtype(np.float32).newbyteorder()),
    ],
    ids=["odd address", "odd stride", "other byte order"],
)
def test_unusual_numpy_arrays_are_read_and_written(make, kernels):
    x, out = make(), make()
    x[:] = range(8)
    kernels.doubled(x, out)
    assert out.tolist() == tegula.add(x, x).tolist() == DOUBLED
    out.flags.writeable = False
    with pytest.raises(tegula.Error, match="read-only"):
        kernels.doubled(x, out)


@pytest.mark.parametrize("start", [0, 4])
def test_freed_storage_is_refused(start, double, device):
    x = torch.ones(12, device=device)[start : start + 8]
    assert double(x).tolist() == [2] * 8
    x.untyped_storage().resize_(0)
    with pytest.raises(tegula.Error, match="storage has been freed"):
        double(x)
    x.untyped_storage().resize_(48)
    assert double(x.fill_(2)).tolist() == [4] * 8


def test_a_backward_pass_refuses_a_weight_that_was_freed():
    x, weight = torch.ones(2, 8, requires_grad=True), torch.ones(8)
    result = T.rms_norm(x, (8,), weight).sum()
    weight.untyped_storage().resize_(0)
    with pytest.raises(tegula.Error, match="storage has been freed"):
        result.backward()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("sparse", lambda x: x.to_sparse()),
        ("mkldnn", lambda x: x.to_mkldnn()),
        ("nested", lambda x: torch.nested.nested_tensor([x])),
        ("nested", lambda x: torch.nested.nested_tensor([x], layout=torch.jagged)),
        ("quantized", lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8)),
        ("complex", lambda x: torch.complex(x, x).conj()),
    ],
)
def test_tensors_that_are_not_dense_and_real_are_refused(cause, make, double):
    double(torch.ones(8))
    with pytest.raises((tegula.Error, NotImplementedError), match=f"(?i){cause}"):
        double(make(torch.ones(8)))


def test_the_operators_take_tensors_with_no_memory():
    x = torch.ones(8)
    T.add(x, x)
    assert T.add(x, torch._efficientzerotensor(8)).equal(x)
    assert torch.func.functionalize(lambda a: T.add(a, a))(x).equal(2 * x)
    with FakeTensorMode() as mode:
        fake = mode.from_tensor(x)
    assert type(T.add(fake, fake)) is type(fake)


def test_bare_kernels_refuse_tensors_with_no_memory(bare):
    x = torch.ones(8)
    for cause, attempt in [
        ("FakeTensor", lambda: bare(FakeTensorMode().from_tensor(x))),
        ("device meta", lambda: bare(x.to("meta"))),
        ("zero that was never stored", lambda: bare(torch._efficientzerotensor(8))),
        ("transform", lambda: torch.vmap(bare)(x[None])),
        ("transform", lambda: torch.func.functionalize(bare)(x)),
        ("transform", lambda: torch.func.vjp(bare, x)),
    ]:
        with pytest.raises(tegula.Error, match=cause):
            attempt()


def test_a_result_with_no_memory_is_refused():
    x = torch.ones(8)
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(tegula.Error, match="FakeTensor"):
        tegula.add(x, x)


def test_bare_kernels_refuse_tangents(bare):
    x = torch.ones(8)
    with forward_ad.dual_level():
        assert bare(x).equal(2 * x)
        with pytest.raises(NotImplementedError, match="forward-mode"):
            bare(forward_ad.make_dual(x, x))


TRACERS = [
    lambda f, x: make_fx(f)(x),
    lambda f, x: make_fx(f, pre_dispatch=True)(x),
    lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    pytest.param(lambda f, x: torch.jit.trace(f, x, check_trace=False), marks=needs_jit),
]


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("trace", TRACERS)
def test_a_tracer_gets_a_bare_kernel_only_inside_an_operator(trace, bare):
    with pytest.raises(tegula.Error, match=r"would lack this kernel.*differentiable=True"):
        trace(bare, torch.ones(8))
    wrapped = torch.library.custom_op("exchange_test::double", bare, mutates_args=(), schema="(Tensor x) -> Tensor")
    wrapped.register_fake(torch.empty_like)
    assert trace(lambda x: wrapped(x), torch.ones(8))(torch.arange(8.0)).tolist() == DOUBLED


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_torch_compile_runs_a_bare_kernel_between_graphs(bare):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: bare(x + 1) + 1, backend="aot_eager")
    for start in (0, 1):
        assert compiled(torch.full((8,), float(start))).tolist() == [2 * start + 3] * 8


def test_modes_that_build_no_graph_are_not_in_the_way(double):
    class Tagged(torch.Tensor):
        pass

    x = torch.arange(8.0)
    for mode in (torch.device("cpu"), FlopCounterMode(display=False), torch.inference_mode()):
        with mode:
            assert double(x).tolist() == DOUBLED
    assert double(x.as_subclass(Tagged)).tolist() == DOUBLED


def test_autograd_notices_what_a_kernel_wrote(kernels, device):
    a = torch.ones(8, device=device, requires_grad=True)
    read, written, same = (torch.ones(8, device=device) for _ in range(3))
    losses = [(a * b).sum() for b in (read, written, same)]
    kernels.doubled.explain(written, read)
    kernels.doubled(read, written[:])
    # `data` is the same memory with a version of its own.
    kernels.doubled(same.data, same)
    losses[0].backward()
    for loss in losses[1:]:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_writing_over_a_recorded_result_warns(kernels):
    leaf = torch.ones(8, requires_grad=True)
    result = leaf + 1
    with pytest.warns(UserWarning, match="argument 2 of doubled .* autograd"):
        kernels.doubled(leaf, result)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kernels.doubled(result, leaf)
    assert leaf.tolist() == [4] * 8


def test_writing_a_jax_array_warns(kernels):
    jnp = pytest.importorskip("jax.numpy")
    if pytest.importorskip("jax").__version_info__ >= (0, 12, 2):
        with pytest.raises(tegula.Error, match="is written, but is read-only"):
            kernels.doubled(jnp.ones(8), jnp.zeros(8))
        return
    with pytest.warns(UserWarning, match="argument 2 of doubled .* JAX") as caught:
        kernels.doubled(jnp.ones(8), jnp.zeros(8))
    assert len(caught) == 1


def test_numpy_scalars_count_as_pythons_numbers(kernels):
    y = np.zeros(1)
    for value in (np.int8(100), np.uint64(3), np.float16(0.5), np.float32(0.1), np.longdouble(1.5), np.True_):
        kernels.filled(y, value, np.int32(3))
        assert y[0] == 3 * float(value)
    with pytest.raises(tegula.Error, match="must be an integer"):
        kernels.filled(y, 1, np.float32(3))
    assert tegula.matmul(y[None], y[None], tf32=np.False_).item() == 9


def test_a_seed_may_use_all_64_bits(kernels):
    def noise(seed):
        y = np.zeros(4, np.uint32)
        kernels.noise(y, seed)
        return y.tolist()

    assert noise(2**63 + 5) == noise(np.uint64(2**63 + 5)) == noise(5 - 2**63) != noise(5)
    with pytest.raises(tegula.Error, match="argument 2 of noise is an integer that does not fit in 64 bits"):
        noise(2**64)


@pytest.fixture
def cupy():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return pytest.importorskip("cupy")


def test_managed_memory_is_taken_on_its_gpu(cupy, kernels):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        x, out = cupy.arange(8, dtype="f4"), cupy.zeros(8, "f4")
    assert x.__dlpack_device__()[0] == 13
    kernels.doubled(x, out)
    assert out.tolist() == tegula.add(x, cupy.arange(8, dtype="f4")).tolist() == DOUBLED


@pytest.mark.parametrize("on_own_stream", [False, True])
def test_a_side_stream_waits_for_another_librarys_work(on_own_stream, cupy, kernels):
    fill_late = cupy.RawKernel(
        'extern "C" __global__ void late(float* x, float value) {'
        "  for (long long start = clock64(); clock64() - start < 200000000;) {}"
        "  x[threadIdx.x] = value; }",
        "late",
    )
    x, out, side = cupy.zeros(8, "f4"), torch.zeros(8, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    theirs = cupy.cuda.Stream(non_blocking=True) if on_own_stream else cupy.cuda.Stream.null
    # The first round compiles, which takes long enough to hide a missing wait.
    for value in (1, 2):
        with theirs, torch.cuda.stream(side):
            fill_late((1,), (8,), (x, np.float32(value)))
            kernels.doubled(x, out)
        assert out.tolist() == [2 * value] * 8


def test_a_list_of_tensors_is_one_argument(kernels):
    first, second = torch.zeros(3), np.zeros((2, 2), np.int32)
    kernels.numbered([first, second])
    assert (first.tolist(), second.tolist(), first._version) == ([1, 1, 1], [[2, 2], [2, 2]], 1)
    kernels.numbered((second,))
    assert second.tolist() == [[1, 1], [1, 1]]
    kernels.numbered([])
    with pytest.raises(TypeError, match="not int"):
        kernels.numbered([first, 3])
