"""y = x w, with a square w: faults that only a wide range of values shows."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__, rows=24, columns=40)


@op.inputs
def inputs(rng, rows, columns):
    w = rng.standard_normal((columns, columns), np.float32)
    return dict(normal()(rng, rows, columns), w=w)


op.reference(y=np.float32)(lambda x, w: dict(y=x @ w))
