"""What the declarations of the row-wise operations have in common."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Generator, Operation, Plan

from ..families import launch, sampling

SHAPES = (8192, 1024), (16384, 4096), (4096, 32768), (2048, 131072)
EDGE_SIZES: list[dict[str, Any]] = [
    dict(R=3, D=1),
    dict(R=131, D=7, dtype="float32"),
    dict(R=37, D=1001, dtype="float16"),
    dict(R=9, D=50_257),
    dict(R=2, D=300_004, dtype="float32"),  # more than a cluster holds
]

PLAIN_SPACE = dict(BLOCK=[256, 1024])
TRITON_SPACE = dict(BLOCK=[4096, 1024])


def operation(
    edge_sizes: Sequence[dict[str, Any]], defaults: dict[str, Any], **own: Any
) -> Operation:
    return Operation(
        sizes={f"{R}x{D}": dict(R=R, D=D) for R, D in SHAPES},
        smoke_sizes={"1024x1024": dict(R=1024, D=1024)},
        cpu_sizes={"1024x4096": dict(R=1024, D=4096, dtype="float32")},
        edge_sizes=[*EDGE_SIZES, *edge_sizes],
        ranges=drawn_shape,
        defaults=dict(dtype="bfloat16", **defaults),
        any_alignment=True,
        **own,
    )


def drawn_shape(rng: Generator) -> dict[str, int]:
    """A quarter have rows of any length."""
    length, elements = 2 ** rng.uniform(5, 18), 2 ** rng.uniform(18, 26)
    step = 1 if rng.random() < 0.25 else 32
    return dict(R=round(elements / length), D=step * round(length / step))


def element_type(dtype: str) -> str:
    return dtype


def logits(rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str) -> Array:
    x = 3 * sampling.normal(rng, xp, R, D)
    if values == "huge":
        x[0::3] += 1000
        x[1::3] -= 1000
        x[2::3] *= 2e3 if dtype == "float16" else 1e30
    elif values == "masked":
        x[:, 1:][xp.asarray(rng.random((R, D - 1)) < 0.3)] = -np.inf
        x[1::4, 1 : 3 * D // 4] = -np.inf
        x[2::4, D // 4 :] = -np.inf
    return x.astype(dtype)


def log_sum_exp(xp: ModuleType, x: Array) -> tuple[Array, Array]:
    """In two parts, each a column: the largest element, and log Σ exp(x − largest)."""
    largest = xp.maximum(x.max(axis=1, keepdims=True), np.finfo(x.dtype).min)
    return largest, xp.log(xp.exp(x - largest).sum(axis=1, keepdims=True))


def plan_plain(plan: Plan, kernel: str, x: Buffer, *arguments: Any, block: int) -> None:
    """A block for each row of x. The kernel's last argument is the length of a row."""
    launch.define_element(plan, x.dtype)
    plan.launch(kernel, *arguments, x.shape[1], grid=x.shape[0], block=block)


def in_c(op: Operation) -> Callable[..., Any]:
    return op.c(
        "openmp.c",
        tune=dict(THREADS=launch.CPU_THREADS, WIDTH=[16, 8]),
        where=launch.threads_fit,
        flags=["-fno-trapping-math"],  # or a loop with a comparison is not vectorized
    )


def plan_openmp(plan: Plan, function: str, x: Buffer, *arguments: Any, threads: int) -> None:
    """The function's last arguments are the shape of x and the threads."""
    launch.define_element(plan, x.dtype)
    plan.launch(function, *arguments, *x.shape, threads)


def triton_options(block: int) -> dict[str, int]:
    return dict(BLOCK=block, num_warps=block // 256)
