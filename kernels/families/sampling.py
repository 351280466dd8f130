"""Large inputs, drawn on the device that will use them."""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Generator


def normal(rng: Generator, xp: ModuleType, *shape: int) -> Array:
    return _generator(rng, xp).standard_normal(shape, dtype=np.float32)


def uniform(rng: Generator, xp: ModuleType, *shape: int) -> Array:
    """From 0 to 1."""
    return _generator(rng, xp).random(shape, dtype=np.float32)


def _generator(rng: Generator, xp: ModuleType) -> Generator:
    return xp.random.default_rng(int(rng.integers(2**63)))
