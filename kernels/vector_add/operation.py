"""The sum of two vectors: c[i] = a[i] + b[i]. A probe of memory bandwidth.

From the examples of Kernel Tuner.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import launch

op = Operation(
    sizes={"10M": dict(n=10**7), "80M": dict(n=8 * 10**7)},
    smoke_sizes={"1M": dict(n=2**20)},
    full_sizes={"72Mi": dict(n=72 * 2**20)},
    cpu_sizes={"10M": dict(n=10**7)},
    edge_sizes=[dict(n=1), dict(n=1023), dict(n=70_001)],
    any_alignment=True,
    flops=lambda n: n,
    shapes=lambda n: dict(a=(n,), b=(n,), c=(n,)),
)


@op.inputs
def inputs(rng: Generator, n: int) -> Arrays:
    return dict(a=rng.standard_normal(n, np.float32), b=rng.standard_normal(n, np.float32))


@op.reference(c=np.float32)
def reference(a: Array, b: Array) -> Arrays:
    return dict(c=a + b)


@op.cuda("plain.cu", tune=dict(BLOCK=range(128, 1025, 64)))
def plain(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int, BLOCK: int) -> None:
    """One element a thread."""
    plan.launch("add", c, a, b, n, grid=ceil_div(n, BLOCK), block=BLOCK)


@op.cuda("wide.cu", tune=dict(BLOCK=[256, 128, 512, 1024], LOADS=[1, 2, 4], STREAMING=[0, 1]))
def wide(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int, BLOCK: int, LOADS: int) -> None:
    """16-byte loads, several in flight before the first is used."""
    width = launch.vector_width(4, a, b, c)
    blocks = ceil_div(n, BLOCK * LOADS * width)
    plan.launch(f"add<{width}>", c, a, b, n, grid=blocks, block=BLOCK)


@op.python(tune=dict(BLOCK=[1024, 512, 2048, 4096], WARPS=[4, 8]), on="gpu")
def triton(torch: ModuleType, a: Array, b: Array, c: Array, n: int, BLOCK: int, WARPS: int) -> None:
    """A block of elements for each Triton program."""
    from .triton_add import add

    add[(ceil_div(n, BLOCK),)](c, a, b, n, BLOCK, num_warps=WARPS)


@op.c(
    "openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=[8, 1, 2, 4, 16]),
    where=launch.threads_fit,
)
def openmp(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int, THREADS: int) -> None:
    """A contiguous share for each thread, in SIMD lanes."""
    plan.launch("add", c, a, b, n, THREADS)


@op.opencl("wide.cl", tune=dict(BLOCK=[256, 1024], WIDTH=[4, 16]))
def opencl(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int, BLOCK: int, WIDTH: int) -> None:
    """One vector for each work-item."""
    plan.launch("add", c, a, b, n, grid=ceil_div(n, BLOCK * WIDTH), block=BLOCK)


@op.fortran(
    "openmp.F90",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=[8, 1, 2, 4, 16]),
    where=launch.threads_fit,
)
def fortran_openmp(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int, THREADS: int) -> None:
    """The OpenMP loop in Fortran."""
    plan.launch("add", c, a, b, n, THREADS)


@op.fortran("openacc.F90", tune=dict(LENGTH=[128, 32, 1024]))
def fortran_openacc(plan: Plan, a: Buffer, b: Buffer, c: Buffer, n: int) -> None:
    """An OpenACC loop on the host. gfortran runs it on one core, nvfortran on all."""
    plan.launch("add", c, a, b, n)


@op.baseline
def library_add(xp: ModuleType, a: Array, b: Array, c: Array) -> None:
    """`add` of CuPy on a GPU, and of NumPy on a CPU."""
    xp.add(a, b, out=c)
