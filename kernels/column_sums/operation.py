"""The sum of each column of x [R, D], which is the gradient of a layer's bias.

It is added in float32, the same way on every run, and rounded once to the type of x.
"""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import columns, launch, sampling

op = Operation(
    sizes={"8192x3072": dict(R=8192, D=3072), "200704x128": dict(R=200_704, D=128)},
    smoke_sizes={"1024x1024": dict(R=1024, D=1024)},
    edge_sizes=[
        dict(R=1, D=1),
        dict(R=1031, D=7, dtype="float32"),
        dict(R=37, D=1002, dtype="float16"),
        dict(R=20_011, D=72),
    ],
    defaults=dict(dtype="bfloat16"),
    any_alignment=True,
    shapes=lambda R, D: dict(x=(R, D), y=(D,)),
)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, R: int, D: int, dtype: str) -> Arrays:
    return dict(x=sampling.normal(rng, xp, R, D).astype(dtype))


@op.reference(y=lambda dtype: dtype)
def reference(x: Array) -> Arrays:
    return dict(y=x.sum(axis=0))


@op.cuda("strips.cu", tune=dict(LOADS=[4, 8]))
def strips(plan: Plan, x: Buffer, y: Buffer, D: int, **values: Any) -> None:
    """Several blocks share a strip of columns, and the last to end adds their sums."""
    launch.define_element(plan, x.dtype)
    values.update(width=columns.access(D, x), dtype=np.float32)
    columns.reduce(plan, "column_sums", y, x, x=x, **values)


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array) -> Array:
    """`torch.sum`."""
    return torch.sum(x, 0)
