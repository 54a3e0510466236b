"""Signals, forks and warnings, as a Python program meets them."""

import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import tegula

SOURCE = """#include "tegula/tegula.h"
using namespace tegula;
void spin(Tensor x) {
  Tile a = load(x.at(0)).fill(0);
  loop_while([&] { return a > 0; }, [&] { store(x.at(1), a = abs(sin(a)) + 1); });
}
TEGULA_EXPORT(spin);
void decay(Tensor x, Tile rate) { x(0) = exp(-x(0) * rate); }
TEGULA_EXPORT(decay);
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.cpp"
    path.write_text(SOURCE)
    return tegula.load(path)


@pytest.mark.parametrize("simulates", [False, True])
def test_a_signal_handler_runs_inside_a_loop_and_can_end_it(kernels, simulates):
    spin, sums = kernels.spin.simulate if simulates else kernels.spin, []
    spin(np.zeros(2, np.float32))
    tegula.add(np.ones(2), np.ones(2))

    def handle(number, frame):
        # The first signal is handled without an exception, so the kernel goes on.
        sums.append(tegula.add(np.ones(2), np.ones(2)).tolist())
        if len(sums) == 2:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    before = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            spin(np.ones(2, np.float32))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert sums == [[2, 2], [2, 2]]


def test_a_child_may_import_tegula_after_its_parent_used_openmp():
    program = """
import os, signal, numpy, torch
torch.ones(1 << 22).exp()
if (child := os.fork()) == 0:
    signal.alarm(60)
    import tegula
    x = numpy.ones(1 << 22, "f4")
    os._exit(int(tegula.add(x, x).sum() != 1 << 23))
raise SystemExit(os.waitpid(child, 0)[1] != 0)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])}
    assert subprocess.run([sys.executable, "-c", program], env=environment, check=False).returncode == 0


def test_a_trap_is_a_python_warning(kernels):
    x = np.ones(1, np.float32)
    with pytest.warns(UserWarning, match=r"kernels.cpp:8: this is computed in f64.*to\(f32\)"):
        kernels.decay(x, 0.5)
    assert x[0] == pytest.approx(np.exp(-0.5))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="f64"):
            kernels.decay.simulate(x, 0.5)
