"""Kernel Tuner's parts, imported without PyTorch, for which it offers no setting.

tests/search/test_search.py has a test that fails once Kernel Tuner no longer needs this.
"""

from kernelsweep.core.imports import hidden

# It imports PyTorch where it can, for tensors that we never pass it. That takes 2.5 s in each job.
with hidden("torch"):
    from kernel_tuner import util as util
    from kernel_tuner.accuracy import Tunable as Tunable
    from kernel_tuner.core import instantiate_observer as instantiate_observer
    from kernel_tuner.interface import Options as Options
    from kernel_tuner.interface import strategy_map as strategy_map
    from kernel_tuner.observers.observer import OutputObserver as OutputObserver
    from kernel_tuner.runners.runner import Runner as Runner
    from kernel_tuner.searchspace import Searchspace as Searchspace
    from kernel_tuner.strategies.wrapper import OptAlgWrapper as OptAlgWrapper
