"""Times calls as the workflow does: in CUDA graphs, on cold operands, and in turns."""

import itertools
import statistics
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import TypeVar

import cupy
import torch

Call = Callable[[], object]
Key = TypeVar("Key", bound=Hashable)

COLD_BYTES, MOST_COPIES = 200 * 2**20, 32
SAMPLE_MICROSECONDS, ROUNDS = 500, 7


def copies_for(nbytes: int) -> int:
    return min(-(-COLD_BYTES // nbytes), MOST_COPIES)


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _captured(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(_stream()), cupy.cuda.ExternalStream(_stream().cuda_stream):
        torch.cuda.synchronize()
        calls[0]()
        graph.capture_begin()
        results = [call() for call in calls]  # kept, so that each has memory of its own
        graph.capture_end()
    del results
    torch.cuda.synchronize()
    return graph


def _sample(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # hides the host's latency
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    elapsed = start.elapsed_time(end) * 1e3
    time.sleep(elapsed * 1e-6)  # keeps the card below its power limit
    return float(elapsed / replays)


def in_graphs(contenders: Mapping[Key, Sequence[Call]], rounds: int = ROUNDS) -> dict[Key, float]:
    """The median microseconds of a call. A contender has one for each copy of the operands."""
    graphs = {key: _captured(calls) for key, calls in contenders.items()}
    replays = {key: 1 + int(SAMPLE_MICROSECONDS / _sample(each, 1)) for key, each in graphs.items()}
    samples: dict[Key, list[float]] = {key: [] for key in graphs}
    for _, key in itertools.product(range(rounds), graphs):
        samples[key].append(_sample(graphs[key], replays[key]) / len(contenders[key]))
    return {key: statistics.median(own) for key, own in samples.items()}
