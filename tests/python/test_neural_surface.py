"""examples/python/neural_surface: the model made of kernels, against its twin in PyTorch."""

import importlib
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch


@pytest.fixture
def example(root, monkeypatch):
    folder = root / "examples/python/neural_surface"
    monkeypatch.syspath_prepend(folder)
    names = [path.stem for path in folder.glob("*.py")]
    # transformers imports a package that is called `kernels` too.
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


@pytest.fixture
def run(example, monkeypatch, tmp_path):
    def with_volume(volume, *options):
        monkeypatch.chdir(tmp_path)
        np.save("volume.npy", volume)
        monkeypatch.setattr(sys, "argv", ["train.py", "volume.npy", *map(str, options)])
        example.train.main()

    return with_volume


def ring():
    x, y, z = np.mgrid[-1:1:24j, -1:1:24j, -1:1:24j]
    return np.exp(-4 * ((np.hypot(x, y) - 0.6) ** 2 + z**2))


def results(example, ops, dtype, points):
    """The pixels, the eikonal term, and the gradients of each."""
    torch.manual_seed(1)
    surface = example.model.Surface(ops, 128, 1 << 14, dtype)
    torch.nn.init.normal_(surface.table, std=0.1)
    surface.to(points)
    pixels, eikonal = surface(points), surface.eikonal(points)
    first = torch.autograd.grad(pixels.square().sum(), list(surface.parameters()))
    return pixels, eikonal, *first, *torch.autograd.grad(eikonal, [surface.table, *surface.weights])


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [("cpu", torch.float64, 1e-10), ("cpu", torch.float32, 1e-3), ("cuda", torch.bfloat16, 0.05)],
    indirect=["device"],
    ids=str,
)
def test_the_kernels_and_their_derivatives_agree_with_the_twin(example, device, dtype, tolerance):
    points = 2 * torch.rand(7, 24, 3, dtype=torch.promote_types(dtype, torch.float32)) - 1
    ours, theirs = (results(example, ops, dtype, points.to(device)) for ops in (example.kernels, example.twin))
    for got, expected in zip(ours, theirs, strict=True):
        assert (got - expected).norm() < tolerance * expected.norm()


def test_both_learn_equally_well(run, device, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: device == "cuda")
    scores = []
    for steps in (1, 50):
        run(ring(), "--steps", steps, "--views", 12, "--size", 24, "--rays", 64, "--samples", 24)
        scores.append([float(score) for score in re.findall(r"PSNR ([\d.]+)", capsys.readouterr().out)])
    (_, untrained), (theirs, ours) = scores
    assert ours > untrained + 2
    assert ours == pytest.approx(theirs, abs=0.5)
    assert (tmp_path / "surface.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("volume", "options", "message"),
    [
        (ring()[0], [], "needs three axes"),
        (ring() * 1j, [], "needs real numbers"),
        (ring() * np.nan, [], "not finite"),
        (ring() * 0, [], "voxels are equal"),
        (ring().astype(object), [], "cannot read volume.npy"),
        (ring(), ["--threshold", 1], "less than 1"),
        (ring(), ["--steps", 0], "must be positive"),
        (ring(), ["--output", "missing/surface.png"], "a folder that exists"),
    ],
)
def test_bad_input_is_refused(run, volume, options, message, capsys):
    with pytest.raises(SystemExit):
        run(volume, *options)
    assert message in capsys.readouterr().err
