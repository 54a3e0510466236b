"""The tutorial's last step: a kernel of your own, checked in the simulator and called on tensors."""

from pathlib import Path

import torch

import tegula

kernels = tegula.load(Path(__file__).with_name("swiglu.cpp"))
gate, value, out = torch.randn(5000), torch.randn(5000), torch.empty(5000)

kernels.swiglu.simulate(gate, value, out)  # the GPU's program, with every access checked
kernels.swiglu(gate, value, out)  # where the tensors are: on the CPU, or on their GPU
print(kernels.swiglu.explain(gate, value, out))

torch.testing.assert_close(out, torch.nn.functional.silu(gate) * value)
