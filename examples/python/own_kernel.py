"""A C++ kernel of your own, with a backward pass in place of the derived one, under autograd and torch.compile."""

from pathlib import Path

import torch
from torch import Tensor

import tegula

kernels = tegula.load(Path(__file__).with_name("swiglu.cpp"), differentiable=True)


@kernels.swiglu.backward
def _(grad, gate, value):
    kernels.swiglu_backward(gate, value, above=grad.out, dgate=grad.gate, dvalue=grad.value)


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    out = gate.new_empty(gate.numel())
    kernels.swiglu(gate.flatten(), value.flatten(), out)
    return out.view(gate.shape)


def main(backend: str = "inductor") -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    gate, value = (torch.randn(30, 100, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    expected = torch.autograd.grad((torch.nn.functional.silu(gate) * value).sum(), (gate, value))
    for function in (swiglu, torch.compile(swiglu, fullgraph=True, backend=backend)):
        torch.testing.assert_close(torch.autograd.grad(function(gate, value).sum(), (gate, value)), expected)
    print(kernels.swiglu.explain(*(torch.empty(1 << 20, device=device) for _ in range(3))))


if __name__ == "__main__":
    main()
