"""Callables on a CPU, right and faulty."""

import ctypes
import time

import numpy as np

from kernelsweep import Operation

op = Operation(
    sizes={"small": dict(n=2**16)}, edge_sizes=[dict(n=5)], shapes=lambda n: dict(x=(n,), y=(n,))
)
op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))


@op.reference(y=np.float32)
def reference(torch, x):
    assert x.dtype == torch.float64 or x.dtype == torch.float32
    return dict(y=torch.add(x, x))


@op.python(tune=dict(CHUNK=[64, 2**16]), on="cpu")
def chunks(x, y, n, CHUNK):
    for start in range(0, n, CHUNK):
        np.multiply(x[start : start + CHUNK], 2, out=y[start : start + CHUNK])


@op.python(on="cpu")
def tensors(torch, x):
    torch.set_num_threads(1)
    two = torch.tensor(2.0)
    return lambda: two * x


FAULTS = ["raises", "crashes", "hangs", "precomputes", "strided", "half_written", "lacks", "none"]


@op.python(tune=dict(FAULT=FAULTS), on="cpu")
def faults(x, y, n, FAULT):
    if FAULT == "raises":
        raise KeyError("mine")
    if FAULT == "crashes":
        ctypes.string_at(8)
    if FAULT == "hangs":
        time.sleep(600)
    if FAULT == "precomputes":
        answer = 2 * x
        return lambda: np.copyto(y, answer)
    if FAULT == "strided":
        return np.repeat(2 * x, 2)[::2]
    if FAULT == "half_written":
        y[: n // 2] = 2 * x[: n // 2]
        return None
    if FAULT == "lacks":
        raise ModuleNotFoundError(name="triton")
    time.sleep(0.001)
    return 2 * x


@op.baseline(tune=dict(PAUSE=[0.002, 0.0]))
def library(x, PAUSE):
    time.sleep(PAUSE)
    return x + x
