"""Kernel Tuner's parts, and the two things that it offers no setting for.

tests/search/test_search.py has a test for each, which fails once Kernel Tuner no longer needs it.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from kernelsweep.core.random_generators import global_generators_kept

# It imports PyTorch where it can, for tensors that we never pass. That takes 2.5 s in each job.
_torch = sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
try:
    from kernel_tuner import util
    from kernel_tuner.interface import Options, strategy_map
    from kernel_tuner.runners.runner import Runner
    from kernel_tuner.searchspace import Searchspace
    from kernel_tuner.strategies.wrapper import OptAlgWrapper
finally:
    if _torch is None:
        del sys.modules["torch"]

__all__ = ["OptAlgWrapper", "Options", "Runner", "Searchspace", "seeded", "strategy_map", "util"]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Strategies draw from the two global generators. `bayes_opt` and `diff_evo` also make SciPy
    samplers with no seed, and without one for those an interrupted sweep could not resume."""
    seeds, make = np.random.SeedSequence(seed), np.random.default_rng

    def default_rng(seed: Any = None) -> np.random.Generator:
        return make(seeds.spawn(1)[0] if seed is None else seed)

    with global_generators_kept(), patch.object(np.random, "default_rng", default_rng):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        yield
