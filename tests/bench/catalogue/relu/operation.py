"""The seeded inputs are all positive."""

import numpy as np

from ..entries import operation, uniform

op = operation(__file__)
op.inputs(uniform)
op.reference(y=np.float32)(lambda xp, x: dict(y=xp.maximum(x, 0)))
