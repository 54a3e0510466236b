"""Times kernels beside each other on a GPU."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator

import torch

Work = Callable[[], object]


@functools.cache
def _graph_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextlib.contextmanager
def on_graph_stream() -> Iterator[None]:
    """For a forward pass whose backward pass is to be timed, since autograd runs that on the same stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_graph_stream()):
        yield
    torch.cuda.synchronize()


def rested_times(calls: int, *contenders: Work, rounds: int = 9, pause: float = 0.04) -> list[float]:
    """In microseconds. They take turns, with a pause before each, or all would share one throttled clock."""

    def record(work: Work) -> torch.cuda.CUDAGraph:
        work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=_graph_stream()):
            for _ in range(calls):
                work()
        return graph

    def once(graph: torch.cuda.CUDAGraph) -> float:
        first, last = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        time.sleep(pause)
        busywork.neg_()  # Hides the time to launch the graph.
        first.record()
        graph.replay()
        last.record()
        last.synchronize()
        return float(1000 * first.elapsed_time(last) / calls)

    busywork = torch.zeros(1 << 24, device="cuda")
    graphs = [record(work) for work in contenders]
    turns = [[once(graph) for graph in graphs] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]
