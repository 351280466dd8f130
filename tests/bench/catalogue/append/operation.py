"""The positive values in any order, as an atomic append gives them, and their count."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__, rows=8, columns=250)
op.inputs(normal())


@op.reference(y=np.float32, count=np.int32)
def reference(xp, x):
    kept = x[x > 0]
    return dict(y=xp.concatenate([kept, xp.zeros(x.size - kept.size)]), count=xp.asarray(kept.size))


@op.canonical
def in_order(xp, y, count):
    y[max(int(count), 0) :] = 0
    return dict(y=xp.sort(y))
