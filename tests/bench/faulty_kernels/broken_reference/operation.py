"""Nothing can be checked here."""

import numpy as np

from kernelsweep import Operation

from ..both import in_c_and_cuda

op = Operation(sizes={"small": dict(n=8)})
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=x * (1 / 0)))
in_c_and_cuda(op, "anything", "portable.h", lambda plan, **_: None)
