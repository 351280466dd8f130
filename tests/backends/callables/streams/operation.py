"""Callables on a GPU that a graph cannot hold, and faulty ones."""

import time

import numpy as np

from kernelsweep import Operation

SOURCE = 'extern "C" __global__ void twice(float* y, const float* x) { I; y[i] = 2 * x[i]; }'
INDEX = "int i = blockIdx.x * 256 + threadIdx.x"

op = Operation(sizes={"small": dict(n=2**20)}, shapes=lambda n: dict(x=(n,), y=(n,)))
op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))
op.reference(y=np.float32)(lambda torch, x: dict(y=torch.add(x, x)))


def launcher(xp, y, x):
    kernel = xp.RawKernel(SOURCE.replace("I;", f"{INDEX};"), "twice")
    return lambda: kernel((x.size // 256,), (256,), (y, x))


@op.python(on="gpu")
def raw(xp, y, x):
    return launcher(xp, y, x)


@op.python(on="gpu")
def returned(torch, x):
    return 2 * x


@op.python(on="gpu")
def waits(torch, x):
    return x * (2 + 0 * x.new_ones(1).item())


@op.python(on="gpu")
def default_stream(xp, y, x):
    between = xp.empty_like(x)
    launch = launcher(xp, between, x)

    def partly_there():
        with xp.cuda.Stream.null:
            launch()
        xp.copyto(y, between)

    return partly_there


@op.python(tune=dict(FAULT=["raises", "illegal", "hangs", "side_stream", "none"]), on="gpu")
def faults(xp, y, x, FAULT):
    if FAULT == "raises":
        raise KeyError("mine")
    if FAULT == "hangs":
        time.sleep(600)
    launch = launcher(xp, np.uint64(8) if FAULT == "illegal" else y, x)
    stream = xp.cuda.Stream(non_blocking=True)

    def aside():
        stream.wait_event(xp.cuda.get_current_stream().record())
        with stream:
            launch()

    return aside if FAULT == "side_stream" else launch


@op.baseline(on="gpu")
def library(torch, x):
    return x + x
