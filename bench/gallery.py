"""Races the kernels of examples/gallery and examples/irregular against their peers.

It checks each against f64 first. It needs a GPU, CuPy for the peers in CUDA, and nvcc for CUB.
"""

import argparse
import json
import traceback
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gallery_cases
import irregular_cases
import scan_cases
import torch
from stage import Case, Stage
from timing import rested_times

CASES = gallery_cases.CASES | irregular_cases.CASES | scan_cases.CASES


def checked(name: str) -> Case:
    case = CASES[name](Stage(is_small=False))
    expected = case.reference()
    for label, work in (case.ours | case.peers).items():
        error = case.error_of(work(), expected)
        if not error < case.tolerance:
            raise ValueError(f"{name} is wrong in {label}: its error is {error:.2g}")
    return case


def fill_caches(name: str) -> None:
    checked(name)
    torch.cuda.empty_cache()


def race(name: str) -> dict[str, float]:
    case = checked(name)
    contenders = case.ours | case.peers
    times = dict(zip(contenders, rested_times(case.calls, *contenders.values()), strict=True))

    def fastest(labels: Iterable[str]) -> str:
        return min(labels, key=times.__getitem__)

    ours, peer = fastest(case.ours), fastest(case.peers)
    print(
        f"{name:32}{times[ours]:9.1f} us  {times[peer] / times[ours]:5.2f} of {peer}  ({case.size}; {ours})", flush=True
    )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="run only the cases whose names start so")
    parser.add_argument("--json", type=Path, help="also write every contender's time to this file")
    options = parser.parse_args()
    names = [name for name in CASES if name.startswith(tuple(options.prefixes))]
    # Compiling takes most of the time, so other processes do that first. `race` meets any error again.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name in names:
            pool.submit(fill_caches, name)
    print(torch.cuda.get_device_name())
    figures = {}
    for name in names:
        try:
            figures[name] = race(name)
        except Exception:
            traceback.print_exc(limit=-2)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1))
    if len(figures) < len(names):
        raise SystemExit(f"these failed: {', '.join(name for name in names if name not in figures)}")


if __name__ == "__main__":
    main()
