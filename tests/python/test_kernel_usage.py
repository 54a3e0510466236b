"""What an author of Python kernels meets: errors and advice, notebooks, threads, and functions with no source."""

import copy
import inspect
import pickle
import runpy
import threading
import traceback

import numpy as np
import pytest
import torch
from test_kernel_arguments import scaled
from test_language import A, evaluate
from test_package import python

import tegula
import tegula.language as tg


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
