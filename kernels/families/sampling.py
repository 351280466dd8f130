"""Large inputs, drawn on the device that will use them."""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Generator


def normal(rng: Generator, xp: ModuleType, *shape: int) -> Array:
    own = xp.random.default_rng(int(rng.integers(2**63)))
    return own.standard_normal(shape, dtype=np.float32)
