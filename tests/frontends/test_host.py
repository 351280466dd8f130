"""A script's process changes Kernel Tuner in place, which holds only while it is laid out so."""

import os
import subprocess
import sys

import pytest

from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob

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


@pytest.mark.parametrize(
    ("imports", "loaded"), [("", "False False"), ("import torch", "True True")]
)
def test_pytorch_is_loaded_only_for_a_script_that_imports_it(imports, loaded, tmp_path):
    """Kernel Tuner's own back ends, which a script may call, then know its tensors."""
    (tmp_path / "torch.py").write_text("class Tensor: ...")
    (script := tmp_path / "tune.py").write_text(f"""{imports}
import sys
from kernel_tuner import core
print("torch" in sys.modules, core.torch is sys.modules.get("torch"))
""")
    job = ScriptJob(folder=str(tmp_path / "job"))
    job.calls.mkdir(parents=True)
    command = [sys.executable, "-m", "kernelsweep.frontends.kernel_tuner.host", script]
    said = subprocess.check_output(command, env=os.environ | job.environment(), text=True)
    assert said.strip() == loaded
