"""The product of two float32 matrices: c = a b, with a of m × k and b of k × n.

From the examples of Kernel Tuner.
"""

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import cublas, images, launch

BLOCK_OVERHEAD = 48  # the values of k that take as long as the start and end of a block


def drawn_shape(rng: Generator, device: Device) -> dict[str, int]:
    most = 4096 if device.kind == "gpu" else 512
    return {name: round(16 * (most / 16) ** rng.random()) for name in "mnk"}


op = Operation(
    sizes={"4096": dict(m=4096, n=4096, k=4096)},
    smoke_sizes={"256": dict(m=256, n=256, k=256)},
    full_sizes={str(side): dict(m=side, n=side, k=side) for side in (1024, 2048)},
    cpu_sizes={"512": dict(m=512, n=512, k=512)},
    ranges=drawn_shape,
    edge_sizes=[
        dict(m=1, n=1, k=1),
        dict(m=131, n=67, k=301),
        dict(m=260, n=516, k=72),
        dict(m=70, n=132, k=520, spread=40),
    ],
    flops=lambda m, n, k: 2 * m * n * k,
    shapes=lambda m, n, k: dict(a=(m, k), b=(k, n), c=(m, n)),
)


@op.inputs
def inputs(rng: Generator, m: int, n: int, k: int, spread: int = 0) -> Arrays:
    """`spread` makes a smaller and b larger by that power of two, beyond float16's range."""
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    return dict(a=np.ldexp(a, -spread, out=a), b=np.ldexp(b, spread, out=b))


@op.reference(c=np.float32)
def reference(a: Array, b: Array) -> Arrays:
    return dict(c=a @ b)


def tiles_fit(BX: int, BY: int, TX: int, TY: int) -> bool:
    in_shared = BX * BX * (1 + TX) <= images.STATIC_SHARED_FLOATS
    return images.block_fits(BX, BY) and BX == BY * TY and in_shared


@op.cuda(
    "plain.cu",
    tune=dict(BX=[16, 32, 64], BY=images.BLOCK_ROWS, TX=[1, 2, 4, 8], TY=[1, 2, 4, 8]),
    where=tiles_fit,
)
def plain(plan: Plan, a: Buffer, b: Buffer, c: Buffer, k: int, BX: int, BY: int, TX: int) -> None:
    """Tiles in shared memory, and several outputs a thread."""
    m, n = c.shape
    plan.launch("multiply", c, a, b, m, n, k, grid=images.tiles(m, n, BX, BX * TX), block=(BX, BY))


def stage_bytes(BM: int, BN: int, BK: int) -> int:
    return 4 * BK * (BM + 4 + BN)


def pipeline_fits(BM: int, BN: int, BK: int, TM: int, TN: int, STAGES: int, device: Device) -> bool:
    """256 threads, and a main loop of at most 2048 multiply-adds, for the instruction cache."""
    in_shared = STAGES * stage_bytes(BM, BN, BK) <= device.shared_bytes
    return in_shared and BM * BN == 256 * TM * TN and 1024 <= BK * TM * TN <= 2048


def last_wave(tiles: int, slots: int, steps: int, overhead: int) -> tuple[int, int]:
    """How many tiles to sum in two parts, and the steps of k in the longer part. A block's start
    and end cost about `overhead` steps."""
    parts = tiles % slots
    remainders_a_slot = ceil_div(parts, slots - parts)
    remainder = steps // (remainders_a_slot + 1) - overhead
    return (parts, steps - remainder) if parts and remainder > 0 else (0, steps)


@op.cuda(
    "pipelined.cu",
    tune=dict(
        BM=[128],
        BN=[256, 128],
        BK=[8, 16, 32],
        TM=[8],
        TN=[16, 8],
        LANES_M=[8, 4],
        STAGES=[3],
        ORDER=[1, 0],
        COPY_AT=[1],
    ),
    where=pipeline_fits,
    arch="sm_80",
)
def pipelined(
    plan: Plan,
    a: Buffer,
    b: Buffer,
    c: Buffer,
    device: Device,
    BM: int,
    BN: int,
    BK: int,
    TM: int,
    TN: int,
    STAGES: int,
) -> None:
    """Large register tiles on the CUDA cores, fed by a multistage `cp.async` pipeline."""
    (m, k), n = a.shape, b.shape[1]
    across, down = images.tiles(m, n, BM, BN)
    slots = device.multiprocessors * 2**15 // (BM * BN)  # accumulators fill half the registers
    parts, cut = last_wave(across * down, slots, ceil_div(k, BK), BLOCK_OVERHEAD // BK)
    whole = across * down - parts
    if parts:
        plan.zero(c[whole // across * BM :])
    plan.launch(
        f"multiply<{images.row_width(b, c)}>",
        *(c, a, b, m, n, k, whole, cut * BK),
        grid=whole + 2 * parts,
        block=BM * BN // (TM * TN),
        shared=STAGES * stage_bytes(BM, BN, BK),
    )


def split_operands(plan: Plan, a: Buffer, b: Buffer) -> list[tuple[Buffer, Buffer]]:
    """For each operand, its pairs of float16 and what is known of each line."""
    (m, k), n = a.shape, b.shape[1]
    slices, block = ceil_div(k, 32), 256
    split = [
        (plan.scratch((slices, lines, 64), np.float16), plan.scratch((lines, 2), np.uint32))
        for lines in (m, n)
    ]
    rows, (columns, known) = split
    plan.launch(f"split_rows<{images.row_width(a)}>", *rows, a, m, k, grid=m, block=block)
    plan.zero(known)
    plan.launch("measure_columns", known, b, n, k, grid=(ceil_div(n, block), slices), block=block)
    grid = ceil_div(4 * n, block), slices
    plan.launch("split_columns", columns, known, b, n, k, grid=grid, block=block)
    return split


@op.cuda(
    "split_fp16.cu",
    tune=dict(PERIOD=[4, 2, 8], STAGES=[6], CLUSTER=[2, 1]),
    arch="sm_90a",
    unit="tensor_fp16",
)
def split_fp16_tensor(
    plan: Plan, a: Buffer, b: Buffer, c: Buffer, device: Device, STAGES: int, CLUSTER: int
) -> None:
    """Each operand is split into a high and a low float16 part, and three `wgmma` products of
    those parts give float32 accuracy. Entries for which they may not are computed again."""
    (m, n), tile = c.shape, 128
    (rows, known_of_rows), (columns, known_of_columns) = split_operands(plan, a, b)
    has_nan = plan.scratch(ceil_div(m, tile // 8) * ceil_div(n, tile), np.bool_)
    clusters = ceil_div(m, tile * CLUSTER) * ceil_div(n, tile)
    plan.launch(
        f"multiply<{min(images.row_width(c), 2)}>",
        *(c, has_nan),
        plan.tensor_map(rows, (1, tile, 64), swizzle=128),
        plan.tensor_map(columns, (1, tile // CLUSTER, 64), swizzle=128),
        *(known_of_rows, known_of_columns, m, n, rows.shape[0]),
        grid=min(clusters, device.multiprocessors // CLUSTER) * CLUSTER,
        block=9 * 32,
        shared=STAGES * (2 * tile * 128 + 16),
        cluster=CLUSTER if CLUSTER > 1 else None,
    )
    plan.launch("repair", c, has_nan, a, b, m, n, a.shape[1], grid=has_nan.size, block=256)


@op.opencl(
    "tiled.cl",
    tune=dict(BX=[16], BY=[16, 8], TY=[8], WIDTH=[8, 4]),
    # PoCL takes a second for each build.
    where=lambda BY, device: device.kind == "gpu" or BY == 8,
)
def opencl(
    plan: Plan, a: Buffer, b: Buffer, c: Buffer, k: int, BX: int, BY: int, TY: int, WIDTH: int
) -> None:
    """Tiles in local memory, and a vector of columns in several rows a work-item."""
    m, n = c.shape
    grid = images.tiles(m, n, BY * TY, BX * WIDTH)
    plan.launch("multiply", c, a, b, m, n, k, grid=grid, block=(BX, BY))


@op.c(
    "openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=images.CPU_WIDTHS, ROWS=[6, 4], VECTORS=[2, 4]),
    where=launch.threads_fit,
)
def openmp(plan: Plan, a: Buffer, b: Buffer, c: Buffer, k: int, THREADS: int) -> None:
    """Blocks for each level of cache, around a tile of outputs in SIMD registers."""
    plan.launch("multiply", c, a, b, *c.shape, k, THREADS)


@op.baseline(on="gpu")
def cublas_sgemm(a: Array, b: Array, c: Array) -> None:
    """cuBLAS, with TF32 off."""
    cublas.gemm(c, a, b)


@op.baseline(on="cpu")
def numpy_matmul(a: Array, b: Array, c: Array) -> None:
    """The BLAS that NumPy uses."""
    np.matmul(a, b, out=c)
