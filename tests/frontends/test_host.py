"""A script's process changes Kernel Tuner in place, which holds only while it is laid out so."""

import subprocess
import sys

SERVED = """
import importlib.util, sys
from kernelsweep.frontends.kernel_tuner import api
from kernelsweep.frontends.kernel_tuner import host

for old in host.MOVED_MODULES:
    assert importlib.util.find_spec(old) is None, f"{old} is back"
import kernel_tuner
stock = kernel_tuner.tune_kernel, kernel_tuner.run_kernel
host.serve_kernel_tuner()

from kernel_tuner import run_kernel, tune_kernel
from kernel_tuner.nvml import NVMLObserver
assert (tune_kernel, run_kernel) == (api.tune_kernel, api.run_kernel)
for name, module in list(sys.modules.items()):
    if name.startswith("kernel_tuner"):
        assert not any(value is each for value in vars(module).values() for each in stock), name
"""


def test_no_module_of_kernel_tuner_keeps_its_own_functions():
    subprocess.run([sys.executable, "-c", SERVED], check=True)
