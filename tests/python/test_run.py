"""`tegula run` on files that NumPy saved, against NumPy in f64."""

import gzip
import io
import itertools

import numpy as np
import pytest

RNG = np.random.default_rng(1)


@pytest.fixture(params=["cpu", "sim", "cuda"])
def device(request, has_gpu):
    if request.param == "cuda" and not has_gpu:
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def run(tegula, tmp_path):
    def run(operation, *arrays, device="cpu", version=None):
        paths = [tmp_path / f"{i}.npy" for i in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            with path.open("wb") as file:
                np.lib.format.write_array(file, array, version=version)
        tegula.output("run", operation, *paths, "-o", tmp_path / "out.npy", "--device", device)
        return np.load(tmp_path / "out.npy")

    return run


def uniform(*shape, dtype=np.float32):
    return RNG.uniform(-1.2, 1.2, shape).astype(dtype)


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    tolerance = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean())


@pytest.mark.parametrize(
    ("count", "features", "dtype"), [(1001, 3, np.float32), (130, 16, np.float16), (9, 257, np.float64)]
)
def test_trilinear(run, device, count, features, dtype):
    feats, points = uniform(count, 8, features, dtype=dtype), uniform(count, 3, dtype=np.result_type(dtype, np.float32))
    high = (points.astype(np.float64) + 1) / 2
    weights = [np.where(corner, high, 1 - high).prod(axis=1) for corner in itertools.product([0, 1], repeat=3)]
    assert_close(run("trilinear", feats, points, device=device), np.einsum("cn,ncf->nf", weights, feats), dtype)


def test_add(run, device):
    a, b = uniform(3, 1, 1031), uniform(7, 1)
    assert_close(run("add", a, b, device=device), a.astype(np.float64) + b, np.float32)


def test_transpose(run, device):
    x = uniform(2, 131, 67)
    np.testing.assert_array_equal(run("transpose", x, device=device), x.swapaxes(1, 2))


@pytest.mark.parametrize("shape", [(33, 1001), (2, 50257)])
def test_softmax(run, device, shape):
    x = uniform(*shape)
    weights = np.exp(x.astype(np.float64))
    assert_close(run("softmax", x, device=device), weights / weights.sum(axis=1, keepdims=True), np.float32)


def test_norms(run, device):
    x, weight, bias = uniform(5, 1001), uniform(1001), uniform(1001)
    wide = x.astype(np.float64)
    assert_close(run("rms_norm", x, device=device), wide / np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5), np.float32)
    normal = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    assert_close(run("layer_norm", x, weight, bias, device=device), normal * weight + bias, np.float32)


def test_cumsum(run, device):
    x = RNG.integers(-100, 100, (3, 10007))
    np.testing.assert_array_equal(run("cumsum", x, device=device), x.cumsum(1))


@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("byte_order", "<>")
def test_reads_every_type_in_either_byte_order(run, code, byte_order):
    x = RNG.integers(0, 120, (3, 5)).astype(byte_order + code)
    out = run("transpose", x)
    assert out.dtype == np.dtype(code)
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_every_format_in_fortran_order(run, device, version):
    x = np.asfortranarray(uniform(4, 5, 6))
    np.testing.assert_array_equal(run("transpose", x, version=version, device=device), x.swapaxes(1, 2))


def test_empty_arrays_and_scalars(run, device):
    assert run("trilinear", uniform(0, 8, 4), uniform(0, 3), device=device).shape == (0, 4)
    assert run("add", np.array(2.0), np.array(3.0), device=device) == np.array(5.0)


def test_every_half_float_converts_as_in_numpy(run):
    x = np.arange(65536, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run("add", x, np.roll(x, 3000)), x + np.roll(x, 3000))


def test_bf16_is_two_void_bytes(run):
    one_and_two = np.array([0x3F80, 0x4000], np.uint16).view("V2")
    assert run("add", one_and_two, one_and_two).view(np.uint16).tolist() == [0x4000, 0x4080]


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


GOOD = saved(np.ones((4, 6), np.float32))
DAMAGED = {
    "is empty": b"",
    "not a .npy file": b"1,2,3\n4,5,6\n",
    "zip archive": saved(np.ones(2), np.savez),
    "gzip": gzip.compress(GOOD),
    "format 9": GOOD[:6] + b"\x09" + GOOD[7:],
    "cut short inside its header": GOOD[:40],
    "takes 96 bytes, and it holds 95": GOOD[:-1],
    "cut short: f32[4000000000,60]": GOOD.replace(b"(4, 6), }          ", b"(4000000000, 60), }"),
    "damaged header": GOOD.replace(b"'shape'", b"'shope'"),
    "not a count": GOOD.replace(b"(4, 6)", b"(4,-6)"),
    "complex numbers": saved(np.ones((2, 2), complex)),
    "strings": saved(np.array([["a"]])),
    "Python objects": saved(np.array([[None]])),
    "named fields": saved(np.zeros((2, 2), [("x", "f4")])),
    "at most 8 axes": saved(np.ones((1,) * 9)),
    "two axes": saved(np.ones(3)),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_bad_input_is_named_and_the_output_stays(tegula, tmp_path, cause):
    (tmp_path / "in.npy").write_bytes(DAMAGED[cause])
    (tmp_path / "out.npy").write_bytes(b"precious")
    assert cause in tegula.refusal("run", "transpose", tmp_path / "in.npy", "-o", tmp_path / "out.npy")
    assert (tmp_path / "out.npy").read_bytes() == b"precious"
    assert len(list(tmp_path.iterdir())) == 2


def test_bad_arguments_are_named(tegula, tmp_path, has_gpu):
    x, out = tmp_path / "x.npy", tmp_path / "out.npy"
    x.write_bytes(GOOD)
    assert "unknown operation 'blur'" in tegula.refusal("run", "blur", x, "-o", out)
    assert "takes A and B, but got 1" in tegula.refusal("run", "add", x, "-o", out)
    assert "No such file" in tegula.refusal("run", "softmax", tmp_path / "missing.npy", "-o", out)
    assert "Is a directory" in tegula.refusal("run", "softmax", tmp_path, "-o", out)
    assert "cannot write" in tegula.refusal("run", "softmax", x, "-o", tmp_path / "missing/out.npy")
    assert "unknown device" in tegula.refusal("run", "softmax", x, "-o", out, "--device", "tpu")
    no_gpu = tegula.refusal("run", "softmax", x, "-o", out, "--device", "cuda", TEGULA_NVRTC="/missing/libnvrtc.so")
    assert ("NVRTC was not found" if has_gpu else "NVIDIA driver") in no_gpu
    assert not out.exists()


def test_the_output_may_be_an_input_or_a_link(tegula, tmp_path):
    x, link = tmp_path / "x.npy", tmp_path / "link.npy"
    x.write_bytes(GOOD)
    link.symlink_to(x)
    tegula.output("run", "transpose", x, "-o", link)
    assert link.is_symlink()
    assert np.load(x).shape == (6, 4)


@pytest.mark.parametrize("rejected", ["-march=native", "-m*=native"])
def test_the_cpu_does_without_an_option_that_its_compiler_rejects(tegula, tmp_path, rejected):
    compiler, x, out = tmp_path / "picky", tmp_path / "x.npy", tmp_path / "out.npy"
    compiler.write_text(f"""#!/bin/sh
for word; do case $word in {rejected}) exit 1;; esac; done
c++ "$@" && touch "$0.compiled"
""")
    compiler.chmod(0o755)
    np.save(x, np.ones(3))
    tegula.output("run", "cumsum", x, "-o", out, "--device", "cpu", TEGULA_CXX=str(compiler))
    assert np.load(out).tolist() == [1, 2, 3]
    assert (tmp_path / "picky.compiled").exists()


def test_cross_entropy(run):
    logits, targets = uniform(3, 11), np.array([10, -100, 0])
    losses = np.log(np.exp(logits.astype(np.float64)).sum(1)) - logits[range(3), [10, 0, 0]]
    assert_close(run("cross_entropy", logits, targets, device="sim"), losses * [1, 0, 1], np.float32)
