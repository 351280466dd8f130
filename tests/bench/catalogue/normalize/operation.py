"""Each row less its mean, over its deviation."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__)
op.inputs(normal())


@op.reference(y=np.float32)
def reference(xp, x):
    centred = x - x.mean(axis=1, keepdims=True)
    return dict(y=centred / xp.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5))
