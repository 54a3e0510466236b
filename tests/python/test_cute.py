"""The layout algebra beside CuTe's own Python version, on seeded random layouts."""

import random

import pytest

pycute = pytest.importorskip("pycute", reason="needs nvidia-cutlass")


def text(value):
    if isinstance(value, pycute.Layout):
        return f"{text(value.shape)}:{text(value.stride)}"
    if not isinstance(value, tuple):
        return str(value)
    return ("<{}>" if isinstance(value[0], pycute.Layout) else "({})").format(",".join(map(text, value)))


def random_layout(rng, modes=None, gaps=True):
    shape = [rng.choice([2, 2, 3, 4, 4, 6, 8]) for _ in range(modes or rng.randint(1, 3))]
    stride, span = [0] * len(shape), 1
    for mode in rng.sample(range(len(shape)), len(shape)):
        stride[mode] = span * rng.choice([1, 1, 2] if gaps else [1])
        span = stride[mode] * shape[mode]
    if len(shape) == 3 and rng.random() < 0.5:
        return pycute.Layout((shape[0], tuple(shape[1:])), (stride[0], tuple(stride[1:])))
    return pycute.Layout(*((tuple(shape), tuple(stride)) if len(shape) > 1 else (shape[0], stride[0])))


def arguments_for(name, rng):
    if name in ("coalesce", "right_inverse"):
        return [random_layout(rng)]
    if name == "left_inverse":
        return [random_layout(rng, gaps=False)]  # Inside a gap, any value is right.
    if name == "complement":
        return [random_layout(rng), rng.randint(1, 300)]
    if rng.random() < 0.5:
        return [random_layout(rng), random_layout(rng, rng.randint(1, 2))]
    return [random_layout(rng, 3), (random_layout(rng, 1), random_layout(rng, 1))]


TILINGS = [f"{grouping}_{kind}" for grouping in ("logical", "zipped", "tiled") for kind in ("divide", "product")]


@pytest.mark.parametrize("name", ["coalesce", "composition", "complement", "right_inverse", "left_inverse", *TILINGS])
def test_gives_what_cute_gives(tegula, name):
    rng, agreed = random.Random(name), 0
    for _ in range(150):
        arguments = arguments_for(name, rng)
        try:
            expected = getattr(pycute, name)(*arguments)
        except AssertionError:
            continue
        expression = f"{name}({', '.join(map(text, arguments))})"
        process = tegula.attempt("layout", expression)
        # pycute leaves out the check that a mode splits evenly, and then drops elements.
        if "does not split into runs" not in process.stderr:
            assert process.stdout.strip() == text(expected), expression + process.stderr
            agreed += 1
    assert agreed >= 50
