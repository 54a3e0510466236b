"""Other libraries' arrays, kernels of one's own, and the Python examples."""

import copy
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tegula

SCALED = """#include "tegula/tegula.h"
#include "the factor.h"
using namespace tegula;
void scaled(Tensor x, Tensor y, Tile shift, int width) {
  auto [i] = grid(y.tiles({width}));
  store(y.tile({width}, {i}), load(x.tile({width}, {i})) * factor + shift);
}
TEGULA_EXPORT(scaled);
"""


def python(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])} | environment
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment, check=False
    )
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.parametrize("library", ["numpy", "cupy", "jax.numpy"])
def test_arrays_come_back_as_they_went_in(library):
    xp = pytest.importorskip(library)
    x = xp.arange(12, dtype=xp.float32).reshape(3, 4)[:, ::-1]
    result = tegula.matmul(x, tegula.transpose(x))
    assert type(result) is type(x)
    assert result.tolist() == (x @ x.T).tolist()


def test_read_only_and_empty_arrays_are_read():
    assert tegula.add(np.broadcast_to(1.0, (2, 2)), np.ones(2)).tolist() == [[2, 2], [2, 2]]
    assert tegula.softmax(np.ones((0, 3))).shape == (0, 3)
    with pytest.raises(TypeError, match="not list"):
        tegula.softmax([1.0])


def test_load_follows_included_files_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    source, y = tmp_path / "scaled.cpp", np.zeros(5)
    source.write_text(SCALED)
    for factor in (1, 2):
        (tmp_path / "the factor.h").write_text(f"constexpr int factor = {factor};")
        kernels = tegula.load(source)
        kernels.scaled(np.ones(5), y, 0.5, 4)
        assert y.tolist() == [factor + 0.5] * 5
    assert tegula.load(source) is kernels
    assert "scaled.cpp:6" in kernels.scaled.explain(np.ones(5), y, 0.5, 4)
    assert "load_view" in kernels.scaled.explain(np.ones(5), y, 0.5, 4, format="ir", after="order_canonically")
    with pytest.raises(TypeError, match="by position"):
        kernels.scaled(np.ones(5), y, 0.5, length=4)
    with pytest.raises(AttributeError, match="it exports scaled"):
        kernels.missing()
    with pytest.raises(tegula.Error, match=r"argument 2 .* is read-only"):
        kernels.scaled(y, np.frombuffer(bytes(40)), 0.5, 4)
    with pytest.raises(tegula.Error, match="must be an integer"):
        kernels.scaled(np.ones(5), y, 0.5, 4.0)
    entries = list(tmp_path.glob("cache/*/*"))
    assert entries
    for library in entries:
        library.write_bytes(library.read_bytes()[:100])
    assert python("-c", f"import tegula; print(tegula.load({str(source)!r}).scaled.name)").stdout == "scaled\n"


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_load_takes_any_path(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    folder = tmp_path / os.fsdecode(b"-a\"b\\ c'd$$e#f:g\nh\ti*/\xc3\xa9\xff\\")
    folder.mkdir(parents=True)
    (folder / 'a"b.cpp').write_text(SCALED)
    program = """if True:
        import os, sys, numpy, tegula
        for factor in (1, 2):
            with open(sys.argv[1] + "/the factor.h", "w") as header:
                header.write(f"constexpr int factor = {factor};")
            kernel, y = tegula.load(os.fsencode(sys.argv[1] + '/a"b.cpp')).scaled, numpy.zeros(1)
            kernel(numpy.ones(1), y, 0.5, 4)
            print(y[0])
        print(all(kernel.explain(y, y, 0.5, 4, format=each) for each in ("text", "html", "json", "ptx")))
        try:
            kernel(y)
        except tegula.Error as error:
            print("takes 4" in str(error))
    """
    assert python("-c", program, folder, TEGULA_CXX=shutil.which(compiler)).stdout.split() == [
        "1.5",
        "2.5",
        "True",
        "True",
    ]


def test_kernels_are_copied_and_pickled(root):
    model = torch.nn.Module()
    model.kernels = tegula.load(root / "examples/python/swiglu.cpp")
    model.kernel = model.kernels.swiglu
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert (twin.kernels, twin.kernel) == (model.kernels, model.kernel)
    assert copy.copy(model.kernel) is model.kernel


def test_kernels_reach_a_spawned_process(root, tmp_path):
    (tmp_path / "spawning.py").write_text(f"""if True:
        import multiprocessing, numpy, tegula
        def run(kernel):
            out = numpy.zeros(1)
            kernel(numpy.ones(1), numpy.full(1, 3.0), out)
            return out[0]
        if __name__ == "__main__":
            kernels = tegula.load({str(root / "examples/python/swiglu.cpp")!r})
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(run, [kernels.swiglu]).get(120))
    """)
    assert float(python(tmp_path / "spawning.py").stdout) == pytest.approx(3 / (1 + np.exp(-1)))


def test_dynamo_and_dtensor_are_not_imported_until_they_are_used():
    program = """if True:
        import sys, torch, tegula.torch as T
        x = torch.ones(2, 2, requires_grad=True)
        T.softmax(T.matmul(x, x), 1).sum().backward()
        torch.ops.tegula.add(x, x)
        print([name for name in ("torch._dynamo", "torch.distributed.tensor", "sympy") if name in sys.modules])
    """
    assert python("-c", program).stdout == "[]\n"


def test_load_passes_on_the_compilers_message(tmp_path):
    (tmp_path / "broken.cpp").write_text("void f() { nonsense; }")
    with pytest.raises(tegula.Error, match=r"(?s)broken.cpp:1.*nonsense"):
        tegula.load(tmp_path / "broken.cpp")


def test_with_no_compiler_the_cpu_says_so_once():
    program = "import tegula, numpy; x = numpy.ones(2); print(tegula.add(x, x), tegula.cumsum(x))"
    process = python("-c", program, TEGULA_CXX="/nowhere/c++")
    assert process.stdout == "[2. 2.] [1. 2.]\n"
    assert process.stderr.count("found no C++ compiler") == 1


def test_the_example_of_an_own_kernel(root, capsys):
    runpy.run_path(str(root / "examples/python/own_kernel.py"))["main"]("aot_eager")
    assert "swiglu.cpp" in capsys.readouterr().out


def test_both_fits_of_the_image_are_equally_good(root, tmp_path):
    output = python(
        root / "examples/python/fit_image.py", "--steps", 60, "--batch", 8192, "--output", tmp_path / "fit.png"
    ).stdout
    theirs, ours = map(float, re.findall(r"PSNR ([\d.]+)", output))
    assert ours > 20
    assert ours == pytest.approx(theirs, abs=0.1)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_tutorials_last_step(root, capsys):
    runpy.run_path(str(root / "examples/python/first_kernel.py"))
    assert "Findings" in capsys.readouterr().out


def test_a_report_takes_tensors_with_no_memory(root):
    tensors = [torch.empty(1 << 33, dtype=torch.bfloat16, device="meta")[1:] for _ in range(3)]
    report = tegula.load(root / "examples/python/swiglu.cpp").swiglu.explain(*tensors, target="sm_80")
    assert all(part in report for part in ("bf16[8589934591]", "sm_80", "64-bit offsets", " 2 bytes"))
