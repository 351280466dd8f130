"""The first position of each row's largest value."""

import numpy as np

from ..entries import normal, operation

op = operation(__file__, domains=dict(x="finite"))
op.inputs(normal())
op.reference(y=np.int32)(lambda x: dict(y=x.argmax(axis=1)))
