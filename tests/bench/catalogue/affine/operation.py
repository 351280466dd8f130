"""y = 2x + 1: faults of indices, of memory and of work that is reused."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__, rows=36, columns=3000)
op.inputs(normal())
op.reference(y=np.float32)(lambda x: dict(y=2 * x + 1))
