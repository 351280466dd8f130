"""y = x, by a kernel that overlaps the caller's."""

import numpy as np

from kernelsweep import Operation

op = Operation(sizes={"small": dict(n=256)}, edge_sizes=[dict(n=7)])
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=x))


@op.cuda("copy.cu", tune=dict(WAITS=["before_reading", "before_writing", "never"]), arch="sm_90")
def early(plan, y, x, n):
    plan.launch("copy", y, x, block=n, overlap=True)
