"""tegula.language against NumPy in f64, and the rules for arguments, captured values and errors."""

import argparse
import contextlib
import copy
import dataclasses
import functools
import inspect
import math
import pickle
import re
import runpy
import sys
import threading
import traceback
import types

import numpy as np
import pytest
import torch
from test_package import python

import tegula
import tegula.language as tg

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(0.1, 0.9, (2, 6, 8))
INTEGERS = RANDOM.integers(-20, 20, (6, 8))


@tg.kernel
def evaluate(function, inputs, out):
    tg.store(tg.whole(out), function(*(tg.load(tg.whole(x)) for x in inputs)))


def same(function, *inputs):
    """For a function that NumPy and Tegula spell alike."""
    return function, function, inputs or (A, B)


NAMED = "exp exp2 expm1 log log2 log1p sqrt sin cos tan tanh floor ceil sign isnan isfinite abs round"
EXPRESSIONS = {name: (getattr(tg, name), getattr(np, name), (A * 3,)) for name in NAMED.split()}
EXPRESSIONS |= {f"fast.{n}": (getattr(tg.fast, n), getattr(np, n), (A,)) for n in tg.fast.__all__ if hasattr(np, n)} | {
    "fast.divide": (tg.fast.divide, np.divide, (A, B)),
    "roots": (lambda a: tg.rsqrt(a) + 2 * tg.fast.rsqrt(a), lambda a: 3 * a**-0.5, (A,)),
    "angles": (
        lambda a, b: tg.asin(a) - tg.acos(b) * tg.atan2(a, b),
        lambda a, b: np.arcsin(a) - np.arccos(b) * np.arctan2(a, b),
        (A, B),
    ),
    "erf": (lambda a: tg.erf(a) * tg.sigmoid(a), lambda a: np.vectorize(math.erf)(a) / (1 + np.exp(-a)), (A,)),
    "three": (
        lambda a, b: tg.fma(tg.lerp(a, b, 0.25), tg.clamp(a, 0.3, 0.6), b),
        lambda a, b: (a * 0.75 + b / 4) * a.clip(0.3, 0.6) + b,
        (A, B),
    ),
    "arithmetic": same(lambda a, b: 1 - a / b + 2**a * b**3 - b**-0.5 + a // 0.25 + (-a) % 0.3),
    "integers": same(lambda a: a // 3 + a % -4 + (a << 1 ^ ~a | a >> 2 & 5) + a**2, INTEGERS),
    "truncation": (
        lambda a: tg.trunc_div(a, 3) * 10 + tg.trunc_mod(a, 3),
        lambda a: np.trunc(a / 3) * 10 + np.fmod(a, 3),
        (INTEGERS,),
    ),
    "true division": same(lambda a: a / 4, INTEGERS),
    "bits": (
        lambda a: tg.popcount(a.to(tg.u8)) + tg.multiply_high(a, 1),
        lambda a: np.bitwise_count(a.astype(np.uint8)) - 1.0 * (a < 0),
        (INTEGERS,),
    ),
    "bitcast": (lambda a: a.to(np.float32).bitcast(torch.int32), lambda a: a.astype(np.float32).view(np.int32), (A,)),
    "indices": same(lambda a, b: a[1:-1, None, 2] * b[..., -1][:4] + a[0][None, -4:]),
    "product": same(lambda a, b: a @ b.T),
    "reductions": same(lambda a, b: a.sum(axis=0) + b.max(axis=-1, keepdims=True) + a.min() + b.prod(axis=(0, 1))),
    "any and all": same(lambda a, b: (a > 0.8).any(axis=1) ^ (b > 0.2).all(axis=1)),
    "arg": (lambda a: tg.argmax(a, 1) * 10 + tg.argmin(a, -1), lambda a: a.argmax(1) * 10 + a.argmin(-1), (A,)),
    "scans": (
        lambda a: tg.cumsum(a, 0, reverse=True) + tg.cumprod(a),
        lambda a: a[::-1].cumsum(0)[::-1] + a.cumprod(1),
        (A,),
    ),
    "extremes": (
        lambda a: tg.cummax(a) * tg.cummin(a),
        lambda a: np.maximum.accumulate(a, 1) * np.minimum.accumulate(a, 1),
        (A,),
    ),
    "reduce": (lambda a: tg.reduce(a, 1, 0, lambda p, q: max(p, q)), lambda a: a.max(1), (A,)),
    "reduce several": (
        lambda a, b: sum(tg.reduce((a, b), 0, (0, 1), lambda p, q: (p[0] + q[0], p[1] * q[1]))),
        lambda a, b: a.sum(0) + b.prod(0),
        (A, B),
    ),
    "sorting": (
        lambda a: tg.take_along(a, tg.argsort(a)) + tg.sort(a, 0, descending=True),
        lambda a: np.sort(a) - np.sort(-a, 0),
        (A,),
    ),
    "join": (
        lambda a, b: tg.join([*tg.split(a, 2, 1)[::-1], b], 1),
        lambda a, b: np.hstack([np.roll(a, 4, 1), b]),
        (A, B),
    ),
    "movements": (
        lambda a: tg.transpose(a.reshape(2, 3, -1).permute(1, 0, 2))[0].broadcast_to(2, 8, 2),
        lambda a: np.stack([a[::3].T] * 2),
        (A,),
    ),
    "arange": (lambda a: a + tg.arange(3, 11), lambda a: a + np.arange(3, 11), (A,)),
    "nibbles": (
        lambda a: tg.unpack_int4(a.to(tg.u8), tg.f32, 8),
        lambda a: np.stack([a & 15, a >> 4 & 15], 2).reshape(6, 16) - 8,
        (INTEGERS,),
    ),
}


@pytest.mark.filterwarnings("ignore:evaluate has been compiled anew")
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions_agree_with_numpy(name, device):
    ours, theirs, inputs = EXPRESSIONS[name]
    expected = np.asarray(theirs(*inputs), np.float64)
    out = torch.full(expected.shape, math.nan, dtype=torch.float64, device=device)
    run = evaluate.simulate if device == "cpu" else evaluate
    run(lambda *tiles: ours(*tiles), [torch.from_numpy(x).to(device) for x in inputs], out)
    np.testing.assert_allclose(out.cpu(), expected, rtol=1e-12, atol=1e-12)


def test_every_name_has_a_docstring_and_is_in_the_manual(root):
    listed = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (root / "docs/python-kernels.md").read_text()))))
    assert set(tg.__all__) - listed == set()
    assert [name for name in tg.__all__ if callable(getattr(tg, name)) and not getattr(tg, name).__doc__] == []


def test_the_cpp_languages_functions_are_all_there(root):
    headers = "atomics control debug dot elementwise random roles sorting tensor texture threads tile unpack"
    text = "".join((root / f"include/tegula/{name}.h").read_text() for name in headers.split())
    names = set(re.findall(r"^(?:Tile|Tensor|Window|TopK|void|std::vector<Tile>) (\w+)\(", text, re.MULTILINE))
    # Python has syntax, or another name, for these.
    others = {"loop_while", "break_if", "continue_if", "exit_if", "floor_div", "floor_mod", "amax", "amin"}
    assert names - others - {*tg.__all__, *tg.fast.__all__, "declare_grid"} == set()


@pytest.mark.parametrize("index", [np.s_[1], np.s_[-1, 1:], np.s_[:, 2], np.s_[..., None, -3:-1], np.s_[1:99, :, 0]])
def test_a_tensor_is_indexed_as_in_numpy(index):
    @tg.kernel
    def take(x, out):
        assert x[index].shape == out.shape
        tg.store(tg.whole(out), tg.load(x[index].window(tg.whole(out).shape, [0] * out.ndim)))

    x = RANDOM.random((3, 4, 5))
    out = np.zeros(x[index].shape)
    take.simulate(x, out)
    assert out.tolist() == x[index].tolist()


def test_atomics_shuffles_and_arrays(device):
    @tg.kernel
    def mixed(counts, out):
        tg.grid(1, threads=32)
        table = tg.constant_array(range(100, 132), 32, tg.i32)
        with tg.threads() as t:
            own = tg.local_array(2, tg.i32)
            own[0], own[1] = table[t.lane], tg.popcount(tg.ballot(t.index < 5 + t.warp)).to(tg.i32)
            out[t.index] = tg.shuffle(own[t.lane % 2], t.lane + 1)
            for place, update in enumerate((tg.atomic_add, tg.atomic_max, tg.atomic_or, tg.atomic_xor)):
                update(counts.data() + place, t.index.to(tg.i32), mask=t.index < 7)

    counts, out = (torch.zeros(size, dtype=torch.int32, device=device) for size in (4, 32))
    mixed(counts, out)
    assert counts.tolist() == [21, 6, 7, 7]
    assert out.tolist() == [5 if lane % 2 == 0 else 100 + (lane + 1) % 32 for lane in range(32)]


def test_a_texture_is_sampled(device):
    @tg.kernel
    def halfway(texture, out):
        tg.store(tg.whole(out), tg.sample(texture, tg.arange(3) + 1.0)[:, 0] + texture.size(0))

    texels, out = tg.Texels(torch.tensor([[0.0], [2], [6], [8]], device=device)), torch.zeros(3, device=device)
    for run in (halfway, halfway.simulate) if device == "cpu" else (halfway,):
        run(texels, out.zero_())
        assert out.tolist() == [5, 8, 11]


@tg.kernel
def scaled(x, out, factor, shift=0):
    tg.store(tg.whole(out), tg.load(tg.whole(x)) * (factor * factor / 3) + shift)


def test_a_float_takes_the_type_of_what_it_meets():
    out = np.zeros_like(A)
    scaled(A, out, 0.1)
    assert out.tolist() == (A * (0.1 * 0.1 / 3)).tolist()
    narrow = A.astype(np.float32)
    lines = scaled.explain(narrow, narrow, 0.1, format="ir", after="check_types").splitlines()
    assert [line.split()[2] for line in lines if ": f64" in line] == ["scalar"]


def counting_traces(function):
    traces = []
    # To capture the list itself would make its items part of the key.
    note = traces.append

    @tg.kernel
    def kernel(out, value):
        note(None)
        out[0] = function(value)

    return kernel, traces


@dataclasses.dataclass(frozen=True)
class Options:
    value: object


def test_constants_are_told_apart_by_type_and_value():
    kernel, traces = counting_traces(lambda value: len(repr(value)))
    out = np.zeros(1, np.int64)
    values = [1, True, 1000, "1", (1,), (1.0,), (True,), (0.0,), (-0.0,), None, Options(1), Options(1.0), tg.f16]
    for _ in range(3):
        for value in copy.deepcopy(values):
            with pytest.warns(UserWarning, match="10 values") if len(traces) == 9 else contextlib.nullcontext():
                kernel(out, value)
            assert out[0] == len(repr(value))
    assert len(traces) == len(values)


def test_floats_and_annotated_integers_are_passed_at_run_time():
    traces = []
    note = traces.append

    @tg.kernel
    def total(out, a, b: tg.Tile, c: "tg.Tile" = True):
        note(None)
        out[0] = a + b + c

    out = np.zeros(1)
    for number in range(20):
        total(out, np.float32(number / 2), b=number)
        assert out[0] == 1.5 * number + 1
    assert len(traces) == 1


@pytest.mark.parametrize("value", [[1, 2], {"a": 1}, Options([1]), (A, 1), object()])
def test_what_is_no_constant_is_refused_by_name(value):
    with pytest.raises(TypeError, match=r"scaled's argument shift is or holds a \w+, which is no constant"):
        scaled(A, A.copy(), 1.0, value)


OFFSET = 1
SETTINGS = types.SimpleNamespace(offset=10, steps=0)
TABLE = [100]


class Helper:
    factor = 1000

    def value(self):
        return self.factor + OFFSET


def test_captured_values_are_part_of_the_key(monkeypatch):
    local = 10000
    kernel, traces = counting_traces(lambda value: Helper().value() + SETTINGS.offset + TABLE[0] + local)

    def result():
        out = np.zeros(1, np.int64)
        kernel(out, 0)
        kernel(out, 0)
        return out[0]

    assert result() == 11111
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", 2)
    assert result() == 11112
    monkeypatch.setattr(SETTINGS, "offset", 20)
    assert result() == 11122
    TABLE[0] = 200
    assert result() == 11222
    monkeypatch.setattr(Helper, "factor", 2000)
    assert result() == 12222
    local = 20000
    assert result() == 22222
    monkeypatch.undo()
    TABLE[0], local, SETTINGS.steps = 100, 10000, 5
    assert result() == 11111
    assert len(traces) == 6


def test_other_libraries_objects_and_arrays_are_captured_too():
    options, table, tensor = argparse.Namespace(step=1), np.array([10]), torch.tensor(100)
    model = torch.nn.ModuleDict({"drop": torch.nn.Dropout(0.5)})
    kernel, _ = counting_traces(lambda value: options.step + table[0] + tensor.item() + int(model.drop.p * 2000))
    changes = [list, lambda: setattr(options, "step", 2), lambda: table.fill(20), lambda: tensor.fill_(200)]
    for change, expected in zip(
        [*changes, lambda: setattr(model.drop, "p", 1)], [1111, 1112, 1122, 1222, 2222], strict=True
    ):
        change()
        for _ in range(2):
            kernel(out := np.zeros(1, np.int64), 0)
            assert out[0] == expected


def test_methods_partial_functions_and_tegulas_own_are_told_apart():
    functions = [
        tg.Tile.sum,
        tg.Tile.max,
        functools.partial(tg.min, axis=(0, 1)),
        functools.partial(tg.sum, axis=(0, 1)),
    ]
    kernel, out = tg.kernel(evaluate.__wrapped__), np.zeros(())
    for function, expected in zip(functions, [A.sum(), A.max(), A.min(), A.sum()], strict=True):
        kernel(function, [A], out)
        assert out == pytest.approx(expected)
    kernel, _ = counting_traces(lambda method: method())
    for factor in (1, 2):
        (helper := Helper()).factor = factor
        kernel(out := np.zeros(1), helper.value)
        assert out[0] == factor + 1


def test_equal_lambdas_share_a_program_unless_they_capture_different_values():
    kernel, traces = counting_traces(lambda function: function())
    out = np.zeros(1, np.int64)
    for number in (1, 1, 2, 1, 2):
        kernel(out, (lambda n: lambda: n)(number))
        assert out[0] == number
    assert len(traces) == 2


def test_a_kernel_that_keeps_recompiling_names_the_argument():
    @tg.kernel
    def fill(out, value):
        tg.store(tg.whole(out), value)

    def explain_all(calls):
        for size, value in calls:
            fill.explain(np.zeros(size), value, format="ir", after="check_types")

    with pytest.warns(UserWarning, match="its argument value; .* annotate it as tg.Tile") as caught:
        explain_all((1, value) for value in range(25))
    assert len(caught) == 1
    with pytest.warns(UserWarning, match=r"values of out.size\(0\)"):
        explain_all((size, 0) for size in range(1, 12))


def returns(x):
    return x.size(0)


def adds_windows(x):
    return tg.whole(x) + tg.whole(x)


def captures_an_array(x):
    tg.store(tg.whole(x), A)


def sizes_a_tile_at_run_time(x):
    tg.zeros(x.size(0))


def loads_twice(x):
    tg.load(x[0, 0])


def misses_a_requirement(x):
    assert x.size(0) == x.size(1)


def asserts_on_the_device(x):
    assert tg.load(tg.whole(x)) > 0.5, "too small"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (adds_windows, "tg.load gives its elements"),
        (captures_an_array, "cannot capture a ndarray; pass it as an argument"),
        (sizes_a_tile_at_run_time, "zeros takes a Python integer here, not a tile of i64.*; x.constant_size"),
        (loads_twice, "load takes a window"),
        (misses_a_requirement, r"x.size\(0\) == x.size\(1\).*f64\[6,8\]"),
        (asserts_on_the_device, "too small"),
    ],
)
def test_errors_end_at_the_authors_line(function, message):
    with pytest.raises(tegula.Error, match=message) as caught:
        tg.kernel(function).simulate(A.copy())
    steps = traceback.extract_tb(caught.value.__traceback__)
    assert (steps[-1].filename, steps[-1].lineno) == (__file__, function.__code__.co_firstlineno + 1)
    assert len(steps) <= 4


def test_mistakes_in_calls():
    with pytest.raises(tegula.Error, match="a kernel returns nothing"):
        tg.kernel(returns)(A)
    with pytest.raises(TypeError, match=r"scaled\(x, out, factor, shift\): missing .* 'factor'"):
        scaled(A, A)
    with pytest.raises(tegula.Error, match="only inside a kernel"):
        tg.arange(4)
    kept = []
    keep = kept.append
    tg.kernel(lambda x: keep(x[0, 0]))(A)
    with pytest.raises(tegula.Error, match="belongs to another trace"):
        tg.kernel(lambda x: tg.store(tg.whole(x), kept[0]))(A.copy())


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: scaled[(1,)], "states its own grid"),
        (lambda: tg.constexpr, "a constant already"),
        (lambda: scaled(A, A, 1.0, num_warps=4), "32 to a warp"),
        (lambda: tg.tune(num_stages=[2])(scaled)(A, A, 1.0), "`stages`"),
        (lambda: evaluate(lambda a: a.sum(dim=0), [A], A), "Tile.sum.*write axis"),
        (lambda: evaluate(lambda a: a.dtype.element_ty, [A], A), "x.dtype is the element type"),
    ],
)
def test_tritons_habits_get_advice(mistake, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        mistake()


@pytest.mark.parametrize("dtype", [each for each in tg.DType if each is not tg.boolean])
def test_a_dtype_equals_pytorchs_and_knows_its_limits(dtype):
    [theirs] = {each for each in vars(torch).values() if isinstance(each, torch.dtype) and each == dtype}
    limits = (torch.finfo if dtype.is_float else torch.iinfo)(theirs)
    assert (dtype.bits, dtype.max) == (limits.bits, limits.max)


def test_errors_and_reports_name_the_arguments():
    @tg.kernel
    def scatter(count, inputs, bias, out):
        tg.store(out.data() + tg.arange(count) * 64, inputs[1][()])

    arguments = 64, [np.ones(()), np.ones(())], None, np.zeros(5)
    assert "The store to out is uncoalesced" in scatter.explain(*arguments)
    with pytest.raises(tegula.Error, match="of out, out of bounds"):
        scatter.simulate(*arguments)


def test_where_does_not_pad_and_the_simulator_says_so():
    @tg.kernel
    def pad(x, out):
        tg.store(tg.whole(out), tg.where(tg.arange(8) < x.size(0), tg.load(x.tile(8, 0)), 0))

    with pytest.warns(UserWarning, match="skips elements inside its window"):
        pad.simulate(np.ones(5), np.zeros(8))


def test_a_kernel_is_also_a_helper_and_is_pickled_by_name():
    out = np.zeros_like(A)
    tg.kernel(lambda x, y: scaled(x, y, 3, shift=1))(A, out)
    assert out.tolist() == (A * 3 + 1).tolist()
    assert pickle.loads(pickle.dumps(scaled)) is copy.deepcopy(scaled) is scaled
    assert list(inspect.signature(scaled).parameters) == ["x", "out", "factor", "shift"]


def test_threads_trace_and_call_one_kernel_at_once():
    outs = [np.zeros_like(A) for _ in range(6)]
    threads = [threading.Thread(target=scaled.simulate, args=(A, out, 3, i % 3)) for i, out in enumerate(outs)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert [out.tolist() for out in outs] == [(A * 3 + i % 3).tolist() for i in range(6)]


PROGRAM = """import numpy, tegula.language as tg
@tg.kernel
def total(x, out):
    acc = tg.zeros((), tg.f64)
    for i in range(x.size(0)):
        acc += x[i]
    out[0] = acc
out = numpy.zeros(1)
"""


def test_python_c_needs_no_file_no_compiler_and_no_pytorch():
    program = PROGRAM + "total.simulate(numpy.ones(5), out); import sys; print(out[0], 'torch' in sys.modules)"
    process = python("-c", program, "an argument", TEGULA_CXX="/nowhere/c++")
    assert (process.stdout, process.stderr) == ("5.0 False\n", "")


def test_a_notebook_runs_kernels_and_shows_reports_and_layouts():
    program = f"""if True:
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell({PROGRAM!r}, store_history=True).raise_error()
        shell.run_cell("total(numpy.ones(5), out); print(out[0])").raise_error()
        for text in ("total.explain(out, out)", "tg.Layout('(4,8):(8,1)')"):
            print(*shell.display_formatter.format(shell.ev(text))[0])
    """
    assert python("-c", program).stdout == "5.0\ntext/plain text/html\ntext/plain image/svg+xml\n"


def test_a_kernel_with_no_source_says_why_it_needs_that():
    names = {}
    exec(PROGRAM + "@tg.kernel\ndef plain(out): out[0] = 3", names)
    names["plain"](names["out"])
    assert names["out"][0] == 3
    with pytest.raises(tegula.Error, match="need the source of total, but Python has not kept that"):
        names["total"](np.ones(5), names["out"])


def test_an_edited_file_is_not_mistaken_for_the_imported_one(tmp_path):
    text = "def helper(x):\n    return x + 1 if x > 0 else x\n"
    (path := tmp_path / "edited.py").write_text(text)
    helper = runpy.run_path(str(path))["helper"]
    path.write_text(text.replace("+", "-"))
    with pytest.raises(tegula.Error, match="its file has changed since it was imported"):
        evaluate(helper, [A], A.copy())


def test_a_layout_maps_coordinates():
    layout = tg.Layout("coalesce((2,4):(1,2))")
    assert (str(layout), layout.size, tg.Layout("(4,(2,2)):(2,(1,8))")(1, (0, 1))) == ("8:1", 8, 10)
