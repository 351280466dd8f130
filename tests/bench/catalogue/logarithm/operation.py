"""Half of the answers are minus infinity."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__, domains=dict(x="nonnegative"))
op.inputs(lambda rng, rows, columns: dict(x=normal()(rng, rows, columns)["x"].clip(min=0)))
op.reference(y=np.float32)(lambda xp, x: dict(y=xp.log(x)))
