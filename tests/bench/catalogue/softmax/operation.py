"""Softmax along rows: formulas that hold only for moderate values."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__)
op.inputs(normal(3))


@op.reference(y=np.float32)
def reference(xp, x):
    powers = xp.exp(x - x.max(axis=1, keepdims=True))
    return dict(y=powers / powers.sum(axis=1, keepdims=True))
