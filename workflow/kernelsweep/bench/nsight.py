"""Run calls under Nsight Compute, and read the figures of each launch from its report."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.backends.build import shorten
from kernelsweep.bench import standalone
from kernelsweep.core.errors import MachineError
from kernelsweep.core.machine import Hardware
from kernelsweep.core.records import Row, finite_number

SECTIONS = (
    *("SpeedOfLight", "WarpStateStats", "SchedulerStats", "LaunchStats", "Occupancy"),
    *("MemoryWorkloadAnalysis", "ComputeWorkloadAnalysis"),
)
# Each column's metric, and the factor from the metric's base unit.
METRICS = {
    "duration_us": ("gpu__time_duration.sum", 1e-3),
    "memory_throughput": ("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed", 0.01),
    "dram_throughput": ("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", 0.01),
    "compute_throughput": ("sm__throughput.avg.pct_of_peak_sustained_elapsed", 0.01),
    "achieved_occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active", 0.01),
}
WARP_STATE = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
ISSUING = "selected"  # the one state that is no stall
MAIN_STALLS = 4

ABSENT = "ncu is not on the PATH; install Nsight Compute, which comes with the CUDA toolkit"
FORBIDDEN = (
    "ncu has no permission to read the GPU's performance counters (ERR_NVGPUCTRPERM); an "
    "administrator can grant it with the driver option NVreg_RestrictProfilingToAdminUsers=0, "
    "and a container needs the capability SYS_ADMIN"
)


def require_ncu() -> None:
    if not shutil.which("ncu"):
        raise MachineError(ABSENT)


def record(
    calls: Sequence[standalone.Call], hardware: Hardware, report: Path, timeout: float
) -> None:
    """Without clock control: by default, ncu would lock the GPU's clocks."""
    command = ["ncu", "--clock-control", "none", "--profile-from-start", "off", "--force-overwrite"]
    command += [word for section in SECTIONS for word in ("--section", section)]
    command += ["--export", str(report).replace("%", "%%")]
    try:
        done = standalone.run_under(command, calls, hardware, timeout)
    except subprocess.TimeoutExpired:
        raise MachineError(f"ncu gave no result after {timeout:g} s; raise `timeout`") from None
    if "ERR_NVGPUCTRPERM" in done.stdout:
        raise MachineError(FORBIDDEN)
    if done.returncode or not report.exists():
        errors = re.sub(r"(?m)^==PROF==.*\n?", "", done.stdout)
        raise MachineError(f"ncu failed: {shorten(errors)}")


def read_launches(report: Path) -> list[Row]:
    command = ["ncu", "--import", str(report), "--page", "raw", "--csv", "--print-units", "base"]
    plain = os.environ | {"LC_ALL": "C"}  # its numbers follow the locale
    done = subprocess.run(
        command, env=plain, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise MachineError(f"ncu cannot read its report: {shorten(done.stdout + done.stderr)}")
    table = "".join(line for line in done.stdout.splitlines(True) if line.startswith('"'))
    # The row under the heading has the units, and no ID.
    return [_figures(launch) for launch in csv.DictReader(io.StringIO(table)) if launch.get("ID")]


def _figures(launch: dict[str, str]) -> Row:
    read = {name: finite_number(str(text).replace(",", "")) for name, text in launch.items()}
    numbers = {name: number for name, number in read.items() if number is not None}
    states = {match[1]: numbers[name] for name in numbers if (match := WARP_STATE.fullmatch(name))}
    stalls = Counter({name: cycles for name, cycles in states.items() if name != ISSUING})
    total = sum(states.values())
    shares = {name: round(n / total, 4) for name, n in stalls.most_common(MAIN_STALLS) if n}
    return {
        "kernel": launch.get("Kernel Name", "").partition("(")[0],
        **{
            column: numbers[metric] * factor
            for column, (metric, factor) in METRICS.items()
            if metric in numbers
        },
        "stalls": json.dumps(shares),
    }
