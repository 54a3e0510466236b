"""Loops and branches in Python kernels. The reference is Python itself, running the same function on numbers."""

import dataclasses
import random
import re
import runpy
import traceback

import numpy as np
import pytest

import tegula
import tegula.language as tg

pytestmark = pytest.mark.filterwarnings("ignore:apply.* has been compiled anew")


@tg.kernel
def apply(function, x, y, out):
    i = tg.grid(x.size(0))
    out[i] = function(x[i], y[i])


@tg.kernel
def apply_in_threads(function, x, y, out):
    i = tg.grid(tg.ceil_div(x.size(0), 32), threads=32)
    with tg.threads() as t:
        n = i * 32 + t.index
        if n >= x.size(0):
            return
        out[n] = function(x[n], y[n])


X, Y = (np.ascontiguousarray(each.ravel()) for each in np.meshgrid(np.arange(-1, 8), np.arange(-1, 5)))


def check(function, *runs):
    expected = [function(int(x), int(y)) for x, y in zip(X, Y, strict=True)]
    for run in runs or (apply.simulate, apply_in_threads.simulate):
        out = np.full_like(X, -99)
        run(function, X, Y, out)
        assert out.tolist() == expected


def else_ifs(x, y):
    if x < 2:
        z = 1
    elif x < y:
        z = x * 10
    else:
        z = -y
    return z


def early_returns(x, y):
    if x < 0:
        return y
    if y > 2:
        if x > 4:
            return 7
        x = x + 100
    return x // 3 + y % -2


def gives_an_operand(x, y):
    return (x or 7) * 100 + (y and x) * 10 + ((x > 2 and y) or abs(y - 9)) + (x in {1, 2}) - (3 not in (x, y))


def raises_only_when_taken(x, y):
    if x > 100:
        raise ValueError("too large")
    elif y > 100:
        assert 0  # noqa: PT015
    return x + y


def returns_a_pair(x, y):
    def ordered(a, b):
        if a >= 0:
            if a < b:
                return a, b
            b = b - 1
        return b, a

    low, high = ordered(x, y)
    return low * 10 + high


def breaks_and_continues(x, y):
    total = x * 0
    for i in range(x):
        if i == y:
            continue
        if total > 6:
            total = -total
            break
        total += i
    else:
        total += 1000
    return total


def nested_loops(x, y):
    total = x * 0
    for i in range(x, -1, -2):
        for j in reversed(range(1, y)):
            if i == j:
                break
            total = total * 3 + j
        total += i
    return total


def while_true(x, y):
    while True:
        step = x % 3 + 1
        if x > 9:
            break
        x += step
    return x * 10 + step + y


def unrolled_break(x, y):
    for k in range(5):
        if k * k > x:
            break
    return k + y


def run_time_step(x, y):
    for i in range(y, 9, abs(x) + 1):
        x = x * 2 + i
    return x


def expressions(x, y):
    return (10 if 0 <= x < y or not y else min(x, y, 3)) + (100 if x > 1 and max(x, y) != 4 else 0)


def short_circuits(x, y):
    return 1 if y != 0 and abs(x // y) > 1 else 2


class Counter:
    def __init__(self, start):
        self.__count = start if start > 0 else start * 0
        self.history = [start, start]

    def add(self, step):
        if step % 2:
            self.__count += step
        self.history[0], self.history[1] = self.history[1], self.__count

    def total(self):
        return self.__count * 100 + self.history[0]


class Doubler(Counter):
    def add(self, step):
        super().add(step * 2 + 1)


def objects(x, y):
    counters = {"a": Counter(y), "b": Doubler(y)}
    for i in range(x):
        for counter in counters.values():
            counter.add(i)
    return sum(counter.total() for counter in counters.values())


@dataclasses.dataclass(frozen=True)
class Pair:
    a: object
    b: object


def rebuilt_containers(x, y):
    first = [x, y]
    items, pair = first, Pair(x, y)
    for _ in range(y):
        items = [items[1], items[0] + items[1]]
        pair = Pair(pair.b, pair.a * 2)
    return items[1] + 100 * first[1] + 10000 * pair.a


def closures(x, y):
    total = x * 0

    def add(step):
        nonlocal total
        total += step

    def add_all():
        for i in range(y):
            add(i)

    for i in range(x):
        add(i)
        add_all()
    return total


def temporaries(x, y):
    scratch = "no tile"
    for i in range(x):
        scratch = [i, i]
        y += scratch[0]
    for i in range(y):
        scratch = i
        if scratch > 5:
            x = 0
    return x + y


FUNCTIONS = [else_ifs, early_returns, breaks_and_continues, nested_loops, while_true, unrolled_break, run_time_step]
FUNCTIONS += [returns_a_pair, expressions, short_circuits, objects, rebuilt_containers, closures, temporaries]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_device_does_what_python_does(function):
    check(function)


def on_gpu(kernel):
    torch = pytest.importorskip("torch")

    def run(function, x, y, out):
        tensors = [torch.from_numpy(each).cuda() for each in (x, y, out)]
        kernel(function, *tensors)
        out[:] = tensors[2].cpu()

    return run


def random_function(seed):
    """Statements over three integers, with every kind of loop and jump."""
    choose = random.Random(seed)
    counters = iter(range(100))

    def value():
        a, b = choose.choice("abc"), choose.choice(["a", "b", "c", "2", "state[0]"])
        return choose.choice([f"({a} + {b}) % 11", f"{a} - 3", f"{a} * {b} % 7", f"({a} if {condition()} else {b})"])

    def condition():
        simple = f"{choose.choice('abc')} {choose.choice(['<', '>', '!=', '=='])} {choose.choice('abc135')}"
        return choose.choice([simple, simple, f"not {simple}", f"{simple} and state[0] % 2", f"{simple} or b % 3 == 0"])

    def block(depth, in_loop, may_return):
        lines = []
        for _ in range(choose.randint(1, 3)):
            kind = choose.choice(["assign", "assign", "if", "if", "for", "unrolled", "while"] if depth else ["assign"])
            n = next(counters, 0)
            if kind == "assign":
                lines.append(f"{choose.choice(['a', 'b', 'c', 'state[0]'])} = {value()}")
                continue
            heads = {
                "if": [f"if {condition()}:"],
                "for": [f"for i{n} in range({choose.choice('abc')} % 4):", f"    c += i{n}"],
                "unrolled": [f"for i{n} in range(2):", f"    b += i{n}"],
                "while": [f"k{n} = a * 0", f"while k{n} < 3 and ({condition()}):", f"    k{n} += 1"],
            }
            lines += heads[kind] + block(depth - 1, in_loop or kind != "if", may_return)
            if choose.random() < 0.4:
                lines += ["else:", *block(depth - 1, in_loop, may_return)]
        jumps = ["break", "continue"] * in_loop + ["return"] * may_return
        if depth < 3 and jumps and choose.random() < 0.4:
            lines += [f"if {condition()}: {choose.choice(jumps)}" if choose.random() < 0.5 else choose.choice(jumps)]
        return [f"    {line}" for line in lines]

    body = "\n".join(block(3, False, True))
    inner = f"def inner(a, b, c, state):\n{body}\n    state[0] = state[0] + a * 3 + b * 5 + c * 7\n"
    return inner + "def function(x, y):\n    state = [x - y]\n    inner(x, y, x + y, state)\n    return state[0]\n"


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_functions(first, device, tmp_path):
    for seed in range(first, first + (30 if device == "cpu" else 8)):
        (path := tmp_path / f"seed_{seed}.py").write_text(random_function(seed))
        runs = [on_gpu(apply), on_gpu(apply_in_threads)] if device == "cuda" else [apply] * (seed % 10 == 0)
        check(runpy.run_path(str(path))["function"], *runs, apply.simulate, apply_in_threads.simulate)


def appends(x, y):
    seen = []
    for i in range(x):
        seen.append(i)  # here: seen changes from 0 to 1 items
    return y


def counts(x, y):
    count = 0
    for _ in range(x):
        y += 1
        count += 2  # here: count changes from 0 to 2 .*tg.full
    return y


def counts_in_an_object(x, y):
    counter = Counter(3)
    while y < x:
        counter.add(1)  # here: changes from 3 to 4
        y += 1
    return y


def changes_type(x, y):
    for _ in range(x):
        y = y * 0.5  # here: y changes from a tile of i64 to a tile of f32
    return y


def appends_under_a_branch(x, y):
    seen = []
    if x > 0:
        seen.append(x)  # here: seen changes from 1 to 0 items|seen changes from 0 to 1 items
    return y


def takes_the_next(x, y):
    steps = iter([1, 2])
    for _ in range(x):
        y += next(steps)  # here: next.. would run just once
    return y


def changes_an_array(x, y):
    table = np.ones(1, int)
    if x > 0:  # here: table changes under
        table[0] = 2
    return table[0]


def looks_up_a_tile(x, y):
    return {1: 5}.get(x, y)  # here: cannot be a key


def uses_a_loops_own(x, y):
    for i in range(x):
        last = i
    return last + y  # here: last is first assigned in the loop


def assigns_on_one_side(x, y):
    if x > 0:
        z = y
    return z + 1  # here: z is a tile of i64 on one side .* without a value on the other


def asks_whether_none(x, y):
    z = None
    if x > 0:
        z = y
    return 0 if z is None else 1  # here: and None on the other


def lists_a_range(x, y):
    return sum([y for _ in range(x)])  # here: directly after `for


def branches_on_a_whole_tile(x, y):
    if tg.arange(4) > x:  # here: takes a bool scalar, not bool\[4\]
        y += 1
    return y


def breaks_a_rule_of_the_language(x, y):
    return tg.zeros(3) + tg.zeros(4)  # here: do not broadcast


MISTAKES = [appends, counts, counts_in_an_object, changes_type, appends_under_a_branch, uses_a_loops_own]
MISTAKES += [assigns_on_one_side, asks_whether_none, lists_a_range, branches_on_a_whole_tile]
MISTAKES += [takes_the_next, changes_an_array, looks_up_a_tile]


@pytest.mark.parametrize("function", [*MISTAKES, breaks_a_rule_of_the_language])
def test_a_mistake_is_a_short_traceback_that_ends_at_its_line(function):
    with pytest.raises(tegula.Error) as caught:
        apply(function, X, Y, np.zeros_like(X))
    steps = traceback.extract_tb(caught.value.__traceback__)
    assert re.search(steps[-1].line.partition("# here: ")[2] or "no such mark", str(caught.value))
    assert str(caught.value).startswith(f"test_control_flow.py:{steps[-1].lineno}: ")
    assert sum(step.filename != __file__ for step in steps) <= 1
    check(else_ifs)


def test_a_value_cannot_be_returned_from_a_loop():
    def search(x, y):
        for i in range(x):
            if i > y:
                return i
        return x

    with pytest.raises(tegula.Error, match="cannot return a value"):
        check(search)


@pytest.mark.parametrize("function", [gives_an_operand, raises_only_when_taken])
def test_expressions_and_raise_mean_what_they_do_in_python(function):
    check(function)


def test_a_raise_that_is_reached_stops_the_kernel():
    with pytest.raises(tegula.Error, match="too large"):
        apply.simulate(raises_only_when_taken, X + 100, Y, np.zeros_like(X))


def test_a_float_keeps_its_precision_through_branches_and_loops():
    def weight(a, n):
        w = a
        if n > 5:
            w = a * 3
        elif n > 3:
            w = 0.7
        elif n > 1:
            w = 0.3
        for _ in range(n):
            w = w * a + 0.1
        return w

    @tg.kernel
    def weights(out, a):
        i = tg.grid(out.size(0))
        out[i] = weight(a, i)

    weights.simulate(out := np.zeros(8), 0.1)
    np.testing.assert_allclose(out, [weight(0.1, n) for n in range(8)], rtol=1e-15)


def test_an_exception_cannot_leave_a_branch():
    def catches(x, y):
        try:
            if x > 0:
                raise ValueError
        except ValueError:
            pass
        return y

    with pytest.raises(tegula.Error, match="an exception left this loop or branch"):
        check(catches)


def test_and_does_not_load_what_it_guards():
    @tg.kernel
    def count_positives(x, out):
        i = tg.grid(out.size(0))
        out[i] = i < x.size(0) and x[i] > 0

    out = np.ones(5, bool)
    count_positives.simulate(np.array([1, -1, 1]), out)
    assert out.tolist() == [True, False, True, False, False]


def test_a_pointer_is_carried():
    @tg.kernel
    def column_sums(x, out):
        at, total = x.data() + tg.arange(4), tg.zeros(4, tg.f64)
        for _ in range(x.size(0)):
            total += tg.load(at)
            at += x.stride(0)
        tg.store(tg.whole(out), total)

    x, out = np.random.default_rng(0).random((7, 4)), np.zeros(4)
    column_sums.simulate(x, out)
    np.testing.assert_allclose(out, x.sum(0))
