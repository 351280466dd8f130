"""So much arithmetic that looking an answer up, or returning early, pays."""

import numpy as np

from ..entries import operation, uniform

op = operation(__file__, rows=16, columns=1024)
op.inputs(uniform)
op.reference(y=np.float32)(lambda x: dict(y=2 + np.tanh(x) + np.arctan(x)))
