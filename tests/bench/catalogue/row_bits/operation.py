"""Integer outputs that a kernel must set before it combines into them."""

import numpy as np

from ..entries import operation

op = operation(__file__)


@op.inputs
def inputs(rng, rows, columns):
    return dict(x=rng.integers(0, 256, (rows, columns), np.uint8) & np.uint8(0x7E) | np.uint8(2))


@op.reference(total=np.int64, some=np.uint16, every=np.uint8, least=np.int8, most=np.uint32)
def reference(xp, x):
    bits = 1 << xp.arange(8)
    has = (x[..., None] & bits) > 0
    return dict(
        total=x.sum(axis=1),
        some=(has.any(axis=1) * bits).sum(axis=1),
        every=(has.all(axis=1) * bits).sum(axis=1),
        least=x.min(axis=1),
        most=x.max(axis=1),
    )
