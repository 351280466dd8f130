"""Throttling and other processes are flagged."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from kernelsweep.bench import timing
from kernelsweep.core import machine

POWER_CAP, IDLE = 0x04, 0x01
HOLD_A_CONTEXT = "import cupy; cupy.empty(1); print(flush=True); input()"


@pytest.mark.parametrize(
    ("reasons", "processes", "flags"),
    [
        ([0, IDLE, 0, 0], 1, []),
        ([POWER_CAP] + [0] * 8, 1, []),
        ([POWER_CAP, POWER_CAP, 0], 1, ["throttled"]),
        ([0], 2, ["shared_device"]),
        ([0], 1, ["display"]),
    ],
)
def test_flags_follow_what_nvml_says(monkeypatch, reasons, processes, flags):
    readings = iter(reasons)
    nvml = SimpleNamespace(
        NVML_CLOCK_SM=1,
        nvmlDeviceGetClockInfo=lambda gpu, clock: 1500,
        nvmlDeviceGetCurrentClocksEventReasons=lambda gpu: next(readings),
        nvmlDeviceGetComputeRunningProcesses=lambda gpu: [object()] * processes,
        nvmlDeviceGetDisplayActive=lambda gpu: "display" in flags,
    )
    for module in (timing, machine):
        monkeypatch.setattr(module, "ask_gpu", lambda hardware, question: question(nvml, None))
    watched = timing.Conditions(machine.Hardware("gpu", "any", "any"))
    watched.read_processes()
    for _ in reasons:
        watched.read_clocks()
    assert (watched.flags, watched.clock_mhz) == (flags, 1500)


@pytest.mark.gpu
def test_a_real_second_process_is_flagged(project):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLD_A_CONTEXT], **pipes) as other:
        other.stdout.readline()
        project.run("tables", devices="gpu", suite="smoke", operations="complex_flip", budget=1)
        other.communicate(b"\n")
    assert project.table("summary")["flags"].str.contains("shared_device").all()
