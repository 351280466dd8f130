"""A copy of a matrix. The CUDA plans are only compiled: they name every step, option and header."""

import numpy as np

from kernelsweep import Operation

op = Operation(sizes={"64": dict(h=64)}, edge_sizes=[dict(h=8)], on_host=["x"], limit=0)


@op.inputs
def inputs(rng, h):
    return dict(x=rng.random((h, 32), np.float32))


@op.c("copy.c")
def plain(plan, y, x):
    staged = plan.scratch(x.shape, x.dtype)
    plan.zero(y)
    plan.copy(staged, x)
    plan.launch("copy", y.reshape(y.size), staged, x.nbytes)


@op.cuda("ampere.cu", tune=dict(REAL=["float"]), arch="sm_80", flags=["--use_fast_math"])
def ampere(plan, y, x, h, device):
    plan.require(x.alignment >= 16, "the loads are 16 bytes wide")
    plan.define(ARCH=device.capability)
    staged, boxes = plan.scratch(x.shape, x.dtype), plan.state(2, np.uint64)
    plan.zero(y, stream=1)
    plan.copy(staged, x, stream=1)
    plan.constant("first_row", staged[0:1], stream=1)
    texture = plan.texture(staged, width=32, address="clamp", linear=False)
    pair = np.array((1, 0.5), [("count", np.int32), ("share", np.float32)])[()]
    plan.launch(
        "use_headers<4>",
        *(y, staged, texture, boxes, plan.state(1, np.uint32), None, pair, h),
        grid=(device.multiprocessors, 1, 1),
        block=device.threads_per_multiprocessor // 8,
        shared=min(device.shared_bytes, device.cache_bytes, 4096),
        cooperative=True,
        stream=1,
    )


@op.cuda("hopper.cu", arch="sm_90a", unit="tensor_fp16")
def hopper(plan, y, x, h, device):
    plan.require(device.arch == "sm_90a", f"{device.name} has no TMA")
    staged = plan.scratch(x.shape, x.dtype)
    tiles = plan.tensor_map(staged, (8, 32), swizzle=128, shape=(h, 32), strides=(32,))
    windows = plan.tensor_map(
        staged.reshape(1, h, 8, 4), (8, 4), steps=(1, 1, 1, 1), corners=((0, 0), (0, 0))
    )
    plan.launch("use_barrier", y, tiles, grid=2, block=32, cluster=2)
    plan.launch("use_barrier", y, windows, grid=2, block=32, overlap=True)


@op.reference_kernel(plain, y=np.float32)
def shapes(h):
    return dict(y=(h, 32))


@op.baseline(on="cpu")
def tensors(torch, x):
    return torch.clone(x)
