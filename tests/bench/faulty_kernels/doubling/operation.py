"""y = 2x on tiny values, by kernels with every fault."""

import numpy as np

from kernelsweep import Operation

from ..both import in_c_and_cuda

FAULTS = """none writes_nothing writes_zeros lower_half upper_half not_a_number drops_tail
first_call_only fills_scratch trusts_scratch changes_input before_start past_end illegal_access
hangs syntax/error) refused_launch much_shared many_registers none_again""".split()  # noqa: SIM905
CUDA_ONLY = ("refused_launch", "much_shared", "many_registers")

op = Operation(sizes={"small": dict(n=2**16), "vast": dict(n=2**40)})
op.inputs(lambda rng, n: dict(x=(1 + rng.random(n, np.float32)) * np.float32(1e-20)))
op.reference(y=np.float32)(lambda x: dict(y=2 * x))


def twice(plan, y, x, n, FAULT, **_):
    block = {"refused_launch": 2048, "many_registers": 1024}.get(FAULT, 128)
    shared = 2**20 * (FAULT == "much_shared")
    scratch = plan.scratch(n, np.float32)
    plan.launch("twice", y, x, scratch, n, grid=64, block=block, shared=shared)


in_c_and_cuda(
    op,
    "faults",
    "faults.c",
    twice,
    tune=dict(FAULT=FAULTS),
    where=lambda FAULT, device: device.kind == "gpu" or FAULT not in CUDA_ONLY,
)
in_c_and_cuda(op, "hopeless", "faults.c", twice, tune=dict(FAULT=["writes_zeros", "drops_tail"]))
in_c_and_cuda(op, "empty", "faults.c", twice, tune=dict(FAULT=["none"]), where=lambda: False)


@op.baseline
def raises():
    raise RuntimeError("the library gave up")


@op.baseline
def library(xp, x, y):
    xp.add(x, x, out=y)
