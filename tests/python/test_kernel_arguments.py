"""Which of a Python kernel's arguments and captured values are constants, and when it is compiled anew."""

import argparse
import contextlib
import copy
import dataclasses
import functools
import sys
import types

import numpy as np
import pytest
import torch
from test_language import A, evaluate

import tegula.language as tg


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
