"""What the losses share: spaces, the plans that sum one term over two arrays, and compiling."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Device, Plan, ceil_div

from . import launch

PLAIN_SPACE = dict(BLOCK=[256, 128, 512, 1024], BLOCKS=[1024, 256, 4096])
SINGLE_LAUNCH_SPACE = dict(
    BLOCK=[512, 1024, 256],
    WIDEST_LOAD=[4, 2],
    LOADS=[1, 2, 8],
    BLOCKS_PER_SM=[32, 128, 4],
    ACCUMULATOR=["float", "double"],
)
OPENMP_SPACE = dict(THREADS=launch.CPU_THREADS, WIDTH=[16, 4, 8, 32])


def worthwhile(
    BLOCK: int, WIDEST_LOAD: int, LOADS: int, BLOCKS_PER_SM: int, ACCUMULATOR: str
) -> bool:
    """With under 16 bytes of each array in flight, a thread waits more than it reads. Small tiles
    make many sums to collect, and large ones lack registers. Only few blocks make long sums."""
    long_sums = BLOCKS_PER_SM <= 4
    tile_suits = WIDEST_LOAD * LOADS >= 4 and 512 <= BLOCK * LOADS <= 2048
    return tile_suits and (ACCUMULATOR == "float" or long_sums)


def plan_plain(
    plan: Plan, loss: Buffer, a: Buffer, b: Buffer, scale: float, block: int, blocks: int
) -> None:
    partials = plan.scratch(blocks, np.float32)
    plan.launch("partial_sums", partials, a, b, a.size, grid=blocks, block=block)
    plan.launch("finish_sum", loss, partials, blocks, scale, block=block)


def plan_single_launch(
    plan: Plan, loss: Buffer, a: Buffer, b: Buffer, scale: float, tuning: dict[str, Any]
) -> None:
    device: Device = tuning["device"]
    width, block = launch.vector_width(tuning["WIDEST_LOAD"], a, b), tuning["BLOCK"]
    needed = ceil_div(a.size, block * width * tuning["LOADS"])
    blocks = min(needed, tuning["BLOCKS_PER_SM"] * device.multiprocessors)
    arguments = loss, a, b, a.size, scale, plan.state(blocks, np.uint64)
    plan.launch(f"sum_terms<{width}>", *arguments, grid=blocks + 1, block=block)


@lru_cache(maxsize=1)
def _compile(
    torch: ModuleType, function: Callable[..., Array], *case: object
) -> Callable[..., Array]:
    torch.compiler.reset()  # past eight shapes of one function it would give up
    return torch.compile(lambda *a, **k: function(*a, **k), dynamic=False, fullgraph=True)


def torch_compiled(
    torch: ModuleType, function: Callable[..., Array], *tensors: Array, **options: Any
) -> Callable[[], Array]:
    """`function` compiled for exactly these shapes, which is when `torch.compile` does best."""
    compiled = _compile(torch, function, tensors[0].shape, *options.items())
    return partial(compiled, *tensors, **options)


def cupy_sum_of_terms(
    cupy: ModuleType, term: str, a: Array, b: Array, scale: float
) -> Callable[[], Array]:
    """CuPy gives a reduction one block for each result, so the fused step makes many results."""
    kernel = cupy.ReductionKernel("T x, T y", "T sum", term, "a + b", "sum = a", "0", "terms")
    shape = -1, math.gcd(a.size, 4096)
    x, y = a.reshape(shape), b.reshape(shape)
    return lambda: kernel(x, y, axis=1).sum() * scale
