"""tegula.language against NumPy in f64."""

import math
import re

import numpy as np
import pytest
import torch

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
