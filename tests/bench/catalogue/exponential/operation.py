"""Outputs that span thirty orders of magnitude."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__)
op.inputs(normal(10))
op.reference(y=np.float32)(lambda xp, x: dict(y=xp.exp(x)))
