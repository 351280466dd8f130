"""Random generators: NumPy's, with large draws spread over the cores, and the global ones."""

import math
import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

CHUNK = 2**20  # fixed, so that the values do not depend on the number of cores


class ThreadedGenerator(np.random.Generator):
    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._draw(np.random.Generator.random, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._draw(np.random.Generator.standard_normal, size, dtype, out)

    def _draw(self, method: Callable[..., Any], size: Any, dtype: Any, out: Any) -> Any:
        count = 0 if size is None else math.prod(np.atleast_1d(size).tolist())
        if count <= CHUNK or out is not None:
            return method(self, size, dtype, out)
        values = np.empty(count, dtype)
        stream = int(self.integers(2**63))

        def fill(start: int) -> None:
            generator = np.random.default_rng([stream, start])
            method(generator, dtype=dtype, out=values[start : start + CHUNK])

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            list(threads.map(fill, range(0, count, CHUNK)))
        return values.reshape(size)


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """For work that seeds them: they belong to the caller."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
