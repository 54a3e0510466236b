import os
import subprocess
from pathlib import Path

import pytest

# JAX would take most of the GPU's memory in each process that runs tests.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

ROOT = Path(__file__).resolve().parents[2]


class Command:
    """The built `tegula` command."""

    path = Path(os.environ.get("TEGULA_COMMAND", ROOT / "build/bin/tegula")).resolve()

    def attempt(self, *arguments, **environment):
        command = [self.path, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
        assert process.returncode >= 0, "it crashed"
        assert "internal error" not in process.stderr
        return process

    def output(self, *arguments, **environment):
        process = self.attempt(*arguments, **environment)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def refusal(self, *arguments, **environment):
        process = self.attempt(*arguments, **environment)
        assert process.returncode != 0
        return process.stderr


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def tegula():
    return Command()


@pytest.fixture(scope="session")
def has_gpu(tegula):
    return "cuda:0" in tegula.output("info")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """One of PyTorch's."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    torch.manual_seed(0)
    return request.param
