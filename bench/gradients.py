"""Times derived gradients, each beside its peers. A time covers its kernels, and any clearing and summing."""

import argparse
import traceback
from functools import partial
from typing import Any

import torch
from gradient_cases import CASES, Case, Work
from stage import Stage
from timing import rested_times
from torch import Tensor


def checked(case: Case, stage: Stage) -> Tensor:
    """Runs the kernel and its gradient, and holds that to the reference's. Returns the cotangent."""
    (case.kernel.simulate if stage.device == "cpu" else case.kernel)(*case.inputs, case.out, *case.rest)
    cotangent, wanted = torch.randn_like(case.out) / 64, [x for x in case.inputs if x.requires_grad]
    ours = torch.autograd.grad(case.out, wanted, cotangent, retain_graph=True)
    exact = case.reference(*(case.sample(x).double() if x.is_floating_point() else x for x in case.inputs))
    for got, expected in zip(ours, torch.autograd.grad(exact, wanted, case.sample(cotangent).double()), strict=True):
        difference = case.sample(got).double() - case.sample(expected)
        error = float(difference.norm() / case.sample(expected).double().norm())
        assert error < case.tolerance, f"the relative error is {error}"
    return cotangent


def copy_of_its_bytes(case: Case, cotangent: Tensor) -> Work:
    # It reads the inputs and the cotangent, and writes the gradients. A copy reads and writes each of its bytes.
    moved = cotangent.nbytes + sum(x.nbytes * (1 + x.requires_grad) for x in case.inputs)
    source, target = torch.randint(255, (2, moved // 32 * 16), dtype=torch.uint8, device=cotangent.device)
    return partial(target.copy_, source)


def race(name: str) -> None:
    stage = Stage(is_small=False)
    case = CASES[name](stage)
    cotangent = checked(case, stage)
    peers = case.peers(cotangent) if case.peers else {"a copy": copy_of_its_bytes(case, cotangent)}
    # The node is called directly, since autograd would run it on the forward call's stream, and not the graph's.
    node: Any = case.out.grad_fn
    with torch.no_grad():
        ours, *theirs = rested_times(3, partial(node.apply, cotangent), *peers.values())
    ratios = ", ".join(f"{time / ours:.2f} of {peer}" for peer, time in zip(peers, theirs, strict=True))
    print(f"{name:20} {ours:8.0f} us, {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="run only these cases")
    print(torch.cuda.get_device_name())
    failed = []
    for name in parser.parse_args().names:
        try:
            race(name)
        except Exception:
            traceback.print_exc(limit=-2)
            failed.append(name)
    if failed:
        raise SystemExit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
