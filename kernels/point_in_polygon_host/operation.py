"""Point in polygon from end to end: the points and the answers lie in pinned host memory.

The definition is that of `point_in_polygon`. The bus to the host is what limits it, and the two
directions can run at once. From the examples of Kernel Tuner.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Buffer, Device, Operation, Plan, ceil_div

from ..families import polygon

CHUNK_MULTIPLE = 128  # points; keeps every chunk aligned

op = Operation(
    sizes=polygon.SIZES,
    smoke_sizes=polygon.SMOKE_SIZES,
    edge_sizes=polygon.EDGE_SIZES,
    on_host=["points", "inside"],
    shapes=polygon.shapes,
)
op.inputs(polygon.inputs)
op.reference(inside=np.int32)(polygon.reference)


@op.cuda("polygon_slabs.cu")
def plain(plan: Plan, inside: Buffer, points: Buffer, vertices: Buffer, device: Device) -> None:
    """Copy in, classify, copy out."""
    streamed(plan, inside, points, vertices, device, CHUNKS=1, STREAMS=1, MAPPED_OUTPUT=0)


@op.cuda(
    "polygon_slabs.cu", tune=dict(CHUNKS=[16, 8, 32, 64], STREAMS=[2, 4], MAPPED_OUTPUT=[0, 1])
)
def streamed(
    plan: Plan,
    inside: Buffer,
    points: Buffer,
    vertices: Buffer,
    device: Device,
    CHUNKS: int,
    STREAMS: int,
    MAPPED_OUTPUT: int,
) -> None:
    """Chunks take turns on streams, so that one comes in while another goes out."""
    staged_points = plan.scratch(points.shape, np.float32)
    answers = inside if MAPPED_OUTPUT else plan.scratch(inside.shape, np.int32)
    length = CHUNK_MULTIPLE * ceil_div(inside.size, CHUNKS * CHUNK_MULTIPLE)
    for index, start in enumerate(range(0, inside.size, length)):
        chunk, stream = slice(start, start + length), index % STREAMS
        plan.copy(staged_points[chunk], points[chunk], stream=stream)
        polygon.launch_slabs(
            plan, answers[chunk], staged_points[chunk], vertices, device, stream=stream
        )
        if not MAPPED_OUTPUT:
            plan.copy(inside[chunk], answers[chunk], stream=stream)


@op.cuda("polygon_slabs.cu", tune=dict(BLOCK=[1024, 512, 256], LOADS=[1, 2]))
def mapped(
    plan: Plan,
    inside: Buffer,
    points: Buffer,
    vertices: Buffer,
    device: Device,
    BLOCK: int,
    LOADS: int,
) -> None:
    """No copies: the kernel reads and writes host memory across the bus."""
    polygon.launch_slabs(plan, inside, points, vertices, device, block=BLOCK, loads=LOADS)


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, inside: Array, points: Array, vertices: Array) -> Callable[[], None]:
    """Copy in, the fused CuPy expressions of `point_in_polygon`, copy out."""
    classify = polygon.prepare_cupy(xp, vertices)
    staged_points = xp.empty_like(points)

    def end_to_end() -> None:
        xp.copyto(staged_points, points)
        xp.copyto(inside, classify(staged_points).astype(np.int32))

    return end_to_end
