"""The parts of Kernel Tuner that prepare sources, do grid arithmetic and format results."""

# The search layer knows how to import Kernel Tuner quickly, so it goes first.
import kernelsweep.search.kernel_tuner_runner  # noqa: F401  # isort: skip

from kernel_tuner import util
from kernel_tuner.accuracy import Tunable
from kernel_tuner.core import instantiate_observer
from kernel_tuner.observers.observer import OutputObserver

__all__ = ["OutputObserver", "Tunable", "instantiate_observer", "util"]
