"""A kernel of your own, with its own backward pass, under autograd and torch.compile."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import tegula

kernels = tegula.load(Path(__file__).with_name("swiglu.cpp"))


@torch.library.custom_op("example::swiglu", mutates_args=())
def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    out = gate.new_empty(gate.shape)
    kernels.swiglu(gate.flatten(), value.flatten(), out.flatten())
    return out


@torch.library.custom_op("example::swiglu_backward", mutates_args=())
def swiglu_backward(gate: Tensor, value: Tensor, above: Tensor) -> tuple[Tensor, Tensor]:
    dgate, dvalue = gate.new_empty(gate.shape), value.new_empty(value.shape)
    kernels.swiglu_backward(*(x.flatten() for x in (gate, value, above, dgate, dvalue)))
    return dgate, dvalue


def save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


swiglu.register_fake(lambda gate, value: gate.new_empty(gate.shape))
swiglu_backward.register_fake(lambda gate, value, above: (gate.new_empty(gate.shape), value.new_empty(value.shape)))
swiglu.register_autograd(lambda ctx, above: swiglu_backward(*ctx.saved_tensors, above), setup_context=save_inputs)


def main(backend: str = "inductor") -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    gate, value = (torch.randn(30, 100, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    expected = torch.autograd.grad((torch.nn.functional.silu(gate) * value).sum(), (gate, value))
    for function in (swiglu, torch.compile(lambda a, b: swiglu(a, b), fullgraph=True, backend=backend)):
        torch.testing.assert_close(torch.autograd.grad(function(gate, value).sum(), (gate, value)), expected)
    print(kernels.swiglu.explain(*(torch.empty(1 << 20, device=device) for _ in range(3))))


if __name__ == "__main__":
    main()
