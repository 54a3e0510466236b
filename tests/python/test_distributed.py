"""Two processes with gloo on the loopback interface, and one with NCCL."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import tegula


def torchrun(device, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        "PYTHONPATH": str(Path(tegula.__file__).parents[1]),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    options = ["--master-addr=127.0.0.1", f"--master-port={port}", f"--nproc-per-node={2 if device == 'cpu' else 1}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, *map(str, arguments)]
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False, timeout=600
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_sharded_calls_and_their_gradients_need_no_gather(device):
    assert "agreed" in torchrun(device, Path(__file__).with_name("distributed_worker.py"), device)


def test_the_feature_grid_trains_in_data_parallel(device, root, tmp_path):
    pytest.importorskip("skimage")
    options = ["--steps", 60, "--batch", 8192, "--output", tmp_path / "fit.png"]
    theirs, ours = map(
        float, re.findall(r"PSNR ([\d.]+)", torchrun(device, root / "examples/python/fit_image.py", *options))
    )
    assert ours > 20
    assert ours == pytest.approx(theirs, abs=0.1)
