"""A sparse matrix in CSR form times a vector: y[r] = Σ val[k]·x[col[k]], ptr[r] ≤ k < ptr[r+1].

An empty row gives 0, and a column outside x gives NaN in its row. All rows are NaN unless ptr rises
from 0 to the number of nonzeros. Columns are uniformly random and unsorted, and duplicates add.
Rows are cut at uniformly random places, or have lengths that follow a power law.
From the examples of Kernel Tuner.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, Shapes, ceil_div

from ..families import cusparse, launch

PARETO_SHAPE = 1.2  # the degrees of web and social graphs; at full size one row has some 10^5
LARGE = dict(rows=131_072, columns=65_536, nonzeros=8_589_934)
SMALL = dict(rows=32_768, columns=16_384, nonzeros=2**21)


def shapes(rows: int, columns: int, nonzeros: int) -> Shapes:
    return dict(ptr=(rows + 1,), col=(nonzeros,), val=(nonzeros,), x=(columns,), y=(rows,))


op = Operation(
    sizes={"uniform": LARGE, "power-law": dict(LARGE, lengths="power law")},
    smoke_sizes={"small": dict(rows=8192, columns=4096, nonzeros=2**19)},
    cpu_sizes={"uniform-2M": SMALL, "power-law-2M": dict(SMALL, lengths="power law")},
    edge_sizes=[
        dict(rows=1, columns=1, nonzeros=1),
        dict(rows=70, columns=5, nonzeros=0),
        dict(rows=5003, columns=33, nonzeros=1501),
        dict(rows=50, columns=40, nonzeros=200, beyond=2),
        dict(rows=300, columns=40, nonzeros=9000, offsets="from 1"),
        dict(rows=300, columns=40, nonzeros=9000, offsets="unsorted"),
        dict(rows=3, columns=70_001, nonzeros=30_001),
        dict(rows=1000, columns=999, nonzeros=64_000, lengths="equal"),
        dict(rows=20_011, columns=65_537, nonzeros=300_007, lengths="power law"),
    ],
    flops=lambda nonzeros: 2 * nonzeros,
    shapes=shapes,
)


def serial_tolerance(rows: int, nonzeros: int, lengths: str = "uniform") -> float:
    """One thread that adds k terms in turn errs by about 2^-24·k/2, and their sum can by chance be
    as small as that of a mean row."""
    mean = max(nonzeros / rows, 1)
    longest = nonzeros / 8 if lengths == "power law" else 12 * mean
    return max(1e-5, 2**-24 * longest / mean**0.5)


@op.inputs
def inputs(
    rng: Generator,
    rows: int,
    columns: int,
    nonzeros: int,
    lengths: str = "uniform",
    beyond: int = 0,
    offsets: str = "valid",
) -> Arrays:
    """Columns lie up to `beyond` places outside x."""
    if lengths == "uniform":
        cuts = np.sort(rng.random(rows - 1))
    else:
        weights = rng.pareto(PARETO_SHAPE, rows) + 1 if lengths == "power law" else np.ones(rows)
        cuts = np.cumsum(weights)[:-1] / weights.sum()
    cuts = rng.permutation(cuts) if offsets == "unsorted" else cuts
    ptr = np.concatenate([[0], cuts * nonzeros, [nonzeros]]).astype(np.int32)
    return dict(
        ptr=ptr + np.int32(offsets == "from 1"),
        col=rng.integers(-beyond, columns + beyond, size=nonzeros, dtype=np.int32),
        val=rng.standard_normal(nonzeros, np.float32),
        x=rng.standard_normal(columns, np.float32),
    )


@op.reference(y=np.float32)
def reference(xp: ModuleType, ptr: Array, col: Array, val: Array, x: Array) -> Arrays:
    if ptr[0] != 0 or ptr[-1] != col.size or (ptr[:-1] > ptr[1:]).any():
        return dict(y=xp.full(ptr.size - 1, np.nan))
    rows = xp.searchsorted(ptr, xp.arange(col.size, dtype=ptr.dtype), side="right") - 1
    factors = xp.append(x, np.nan)[xp.where((col >= 0) & (col < x.size), col, x.size)]
    return dict(y=xp.bincount(rows, val * factors, minlength=ptr.size - 1))


def test_offsets(plan: Plan, ptr: Buffer, nonzeros: int) -> Buffer:
    """The launch of offsets.cuh. Returns its findings."""
    faults = plan.scratch(128, np.uint8)
    plan.launch("test_offsets", faults, ptr, ptr.size - 1, nonzeros, grid=faults.size, block=256)
    return faults


@op.cuda(
    "plain.cu",
    tune=dict(BLOCK=[256, *range(32, 1025, 32)], ROW_THREADS=[32, 1], READ_ONLY=[0, 1]),
    limit=serial_tolerance,
)
def plain(
    plan: Plan,
    y: Buffer,
    ptr: Buffer,
    col: Buffer,
    val: Buffer,
    x: Buffer,
    BLOCK: int,
    ROW_THREADS: int,
) -> None:
    """A warp or a thread for each row."""
    blocks = ceil_div(y.size * ROW_THREADS, BLOCK)
    arguments = y, ptr, col, val, x, test_offsets(plan, ptr, val.size), y.size, x.size
    plan.launch("multiply", *arguments, grid=blocks, block=BLOCK)


@op.cuda(
    "balanced.cu",
    tune=dict(BLOCK=[1024, 512], LOADS=[2, 1], CACHE_KIB=[227, 195, 163, 99]),
    where=lambda CACHE_KIB, device: device.shared_bytes >= CACHE_KIB * 1024,
    arch="sm_80",
)
def balanced(
    plan: Plan,
    y: Buffer,
    ptr: Buffer,
    col: Buffer,
    val: Buffer,
    x: Buffer,
    device: Device,
    BLOCK: int,
    LOADS: int,
    CACHE_KIB: int,
) -> None:
    """Equal shares of the nonzeros, summed by a segmented scan, with x in shared memory."""
    batch, warps = 128 * LOADS, BLOCK // 32
    plan.require(val.size < 2**31 - 4 * batch, "positions of nonzeros must fit in 32 bits")
    span = batch * max(ceil_div(val.size, batch * warps * device.multiprocessors), 1)
    blocks = max(ceil_div(val.size, span * warps), 1)
    cached = min(x.size // 4 * 4, CACHE_KIB * 256)
    boxes = plan.state(blocks * warps, np.uint64)
    arrays = y, ptr, col, val, x, test_offsets(plan, ptr, val.size), boxes
    plan.launch(
        "multiply",
        *(*arrays, y.size, x.size, val.size, span, cached),
        grid=blocks,
        block=BLOCK,
        shared=4 * cached,
        overlap=device.capability >= 90,
    )


@op.c(
    "openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=[8, 1, 2, 4, 16]),
    where=launch.threads_fit,
    limit=serial_tolerance,
)
def openmp(
    plan: Plan, y: Buffer, ptr: Buffer, col: Buffer, val: Buffer, x: Buffer, THREADS: int
) -> None:
    """Whole rows with an equal share of the nonzeros for each thread, in SIMD lanes."""
    plan.launch("multiply", y, ptr, col, val, x, y.size, x.size, val.size, THREADS)


@op.baseline(on="gpu")
def cusparse_alg1(y: Array, ptr: Array, col: Array, val: Array, x: Array) -> Callable[[], None]:
    """`cusparseSpMV` with its faster CSR algorithm. Its analysis of the matrix is not timed."""
    return cusparse.prepare_spmv(y, ptr, col, val, x, cusparse.CSR_FASTEST)


@op.baseline(on="gpu")
def cusparse_alg2(y: Array, ptr: Array, col: Array, val: Array, x: Array) -> Callable[[], None]:
    """The same with the algorithm whose results repeat bit for bit."""
    return cusparse.prepare_spmv(y, ptr, col, val, x, cusparse.CSR_REPRODUCIBLE)


@op.baseline(on="cpu", limit=serial_tolerance)
def scipy_csr(y: Array, ptr: Array, col: Array, val: Array, x: Array) -> Callable[[], Array]:
    """SciPy's CSR product, which uses one thread."""
    from scipy.sparse import csr_array

    matrix = csr_array((val, col, ptr), shape=(y.size, x.size))
    return lambda: matrix @ x
