"""y is x rounded to a whole number, either way at a tie. In place, total += x."""

import numpy as np

from kernelsweep import OneOf, Operation, Unavailable, cache_folder, ceil_div

from ..shared import traffic
from . import sizes

op = Operation(
    sizes={"1M": dict(n=2**20)},
    smoke_sizes={"64": dict(n=64)},
    full_sizes={"1G": dict(n=2**30)},
    cpu_sizes=sizes.SIZES,
    edge_sizes=[dict(n=1), dict(n=37, step=0.5)],
    defaults=dict(precision="single"),
    flops=lambda x: 2 * x.size,
    bytes=traffic.bytes_moved,
    unit=lambda precision: "fp32" if precision == "single" else "fp64",
    limit=dict(y=1e-3, total=1e-3),
    any_alignment=True,
    shapes=lambda n: dict(y=(n,)),
)
op.metric("GB/s", "bytes / time_us / 1e3", higher_is_better=True)


@op.metric
def wide_chunks(CHUNK):
    return -CHUNK


@op.observer
class Slowest:
    def register_device(self, dev):
        self.dev, self.times = dev, []

    def after_finish(self):
        self.times.append(self.dev.last_execution_time)

    def get_results(self):
        times, self.times = self.times, []
        return {"slowest_ms": max(times)}


@op.inputs
def inputs(rng, xp, n, step=0.25):
    x = xp.asarray(rng.integers(-99, 99, n) * step, np.float32)
    return dict(x=x, total=rng.random(n, np.float32))


@op.reference(y=lambda precision: np.dtype(precision), total=np.float32)
def reference(xp, x, total):
    return dict(y=OneOf(xp.floor(x + 0.5), xp.ceil(x - 0.5)), total=total + x)


def source(CHUNK):
    return f"""
#include <stdint.h>
#include "nearest.h"

void round_all(float* y, float* total, const float* x, int64_t n) {{
    for (int64_t first = 0; first < n; first += {CHUNK})
        for (int64_t i = first; i < first + {CHUNK} && i < n; ++i)
            y[i] = NEAREST(x[i]), total[i] += x[i];
}}"""


@op.implementation(
    "c",
    source,
    tune=dict(CHUNK=[8, 2, 4, 16, 32]),
    where=lambda CHUNK, device: device.kind in ("cpu", "gpu") and CHUNK < 32,
    flags=["-DHALF=0.5f"],
    limit=lambda CHUNK: CHUNK / 1024,
    unit="fp64",
)
def generated(plan, y, total, x, **rest):
    """Generated source."""
    plan.launch("round_all", y, total, x, rest["n"])


@op.opencl("round.cl", tune=dict(CHUNK=[16]))
def opencl(plan, y, total, x, n, CHUNK):
    plan.launch("round_all", y, total, x, n, grid=ceil_div(n, CHUNK), block=CHUNK)


@op.fortran("round.F90", tune=dict(CHUNK=[1]))
def fortran(plan, y, total, x, n, CHUNK):
    plan.require(CHUNK == 1, "it takes an element at a time")
    plan.launch("round_all", y, total, x, n)


@op.baseline(on="cpu", capture=False, limit=0.25, unit="fp64")
def returning(xp, x, total):
    total += x
    return dict(y=xp.rint(x), total=total)


def round_in_place(y):
    np.rint(y, out=y)


@op.baseline(rival=False, finish=round_in_place)
def prepared(y, total, x):
    def call():
        y[...] = x
        np.add(total, x, out=total)

    return call


@op.baseline
def missing():
    raise Unavailable(f"nothing is built in {cache_folder().name}")
