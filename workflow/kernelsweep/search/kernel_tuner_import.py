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

# It imports PyTorch where it can, for tensors that we never pass it. That takes 2.5 s in each job.
# A PyTorch that is loaded already stays in its sight.
_torch = sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
try:
    from kernel_tuner import util as util
    from kernel_tuner.accuracy import Tunable as Tunable
    from kernel_tuner.core import instantiate_observer as instantiate_observer
    from kernel_tuner.interface import Options as Options
    from kernel_tuner.interface import strategy_map as strategy_map
    from kernel_tuner.observers.observer import OutputObserver as OutputObserver
    from kernel_tuner.runners.runner import Runner as Runner
    from kernel_tuner.searchspace import Searchspace as Searchspace
    from kernel_tuner.strategies.wrapper import OptAlgWrapper as OptAlgWrapper
finally:
    if _torch is None:
        del sys.modules["torch"]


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
