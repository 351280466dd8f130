"""What hardware and software this machine has. Nothing here creates a CUDA context."""

import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from kernelsweep.core.device import Kind
from kernelsweep.core.errors import MachineError
from kernelsweep.core.files import digest

FALLBACK_CACHE_BYTES = 32 * 2**20
NOISE_IN_NAMES = {"nvidia", "intel", "amd", "r", "tm", "cpu", "processor", "core"}
OTHER_MODELS = {"ti", "super", "laptop", "ada", "mig"}  # than the name without the word
CONTEXT_BYTES = 2**30  # of a process with CUDA, its libraries and small operands
CUPY_PACKAGES = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


@dataclass(frozen=True)
class Hardware:
    kind: Kind
    name: str
    uuid: str  # NVML and CUDA number GPUs differently, but agree on this
    driver: str = ""

    @property
    def label(self) -> str:
        words = [word for word in _words(self.name) if word not in NOISE_IN_NAMES]
        return "-".join(["cpu", *words] if self.kind == "cpu" else words)

    def answers_to(self, label: str) -> bool:
        """`h100` names an "NVIDIA H100 80GB HBM3", but `3090` no "3090 Ti"."""
        typed, own = set(_words(label)), {self.kind, *_words(self.name)}
        return own & OTHER_MODELS <= typed <= own


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+(?:\.[0-9a-z]+)?", name.casefold())


def allowed_cores(cap: int | None = None) -> int:
    """From the affinity mask: `--cores 1` limits jobs, and leaves that alone."""
    cores = len(os.sched_getaffinity(0))
    return min(cores, cap or cores)


@cache
def _cpu_field(name: str) -> str:
    with Path("/proc/cpuinfo").open() as lines:
        values = (line.partition(":")[2].strip() for line in lines if line.startswith(name))
        return next(values, "")


def cpu_name() -> str:
    return _cpu_field("model name") or platform.machine()


def cpu_features() -> str:
    return f"{platform.machine()} {digest(_cpu_field('flags'), _cpu_field('Features'))[:6]}"


def cpu_cache_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(file.read_text().strip().removesuffix("K")) * 1024 for file in files]
    return max(sizes, default=FALLBACK_CACHE_BYTES)


def this_cpu() -> Hardware:
    return Hardware("cpu", cpu_name(), "cpu")


@cache
def nvml() -> Any:
    """NVML, started, or None where there is no driver. Only ever read from it."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return None
    except pynvml.NVMLError as error:
        raise MachineError(f"the NVIDIA driver is installed but does not work: {error}") from error
    return pynvml


def all_gpus() -> list[Hardware]:
    if (library := nvml()) is None:
        return []
    driver, gpus = library.nvmlSystemGetDriverVersion(), []
    for index in range(library.nvmlDeviceGetCount()):
        try:
            gpus.append(_described(library, library.nvmlDeviceGetHandleByIndex(index), driver))
        except library.NVMLError as error:  # it keeps its place, so the others keep their numbers
            gpus.append(Hardware("gpu", f"GPU {index}, which NVML cannot read: {error}", ""))
    return gpus


def _described(library: Any, handle: Any, driver: str) -> Hardware:
    name, uuid = library.nvmlDeviceGetName(handle), library.nvmlDeviceGetUUID(handle)
    return Hardware("gpu", name, uuid, driver)


def _mig_instance(uuid: str) -> list[Hardware]:
    if (library := nvml()) is not None:
        with suppress(library.NVMLError):
            handle = library.nvmlDeviceGetHandleByUUID(uuid)
            return [_described(library, handle, library.nvmlSystemGetDriverVersion())]
    return []


# Filled in a process that was told by its parent: starting NVML takes as long as a short job.
known_gpus: list[Hardware] = []


def visible_gpus() -> list[Hardware]:
    """In the order of CUDA_VISIBLE_DEVICES, whose numbers are taken as those of nvidia-smi."""
    return [gpu for gpu in _asked_for() if gpu.uuid]


def why_no_gpu() -> str | None:
    """None if there is one; also if the machine has none, or they are hidden on purpose."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles") or visible_gpus() or not all_gpus():
        return None
    unreadable = [gpu.name for gpu in _asked_for()]
    return "; ".join(unreadable) or f"CUDA_VISIBLE_DEVICES={visible} names none of this machine's"


def _asked_for() -> list[Hardware]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [] if visible == "" else list(known_gpus or all_gpus())
    if visible is None:
        return gpus
    chosen = []
    for entry in map(str.strip, visible.split(",")):
        named = [
            g for i, g in enumerate(gpus) if entry == str(i) or (entry and g.uuid.startswith(entry))
        ]
        if not (named := _mig_instance(entry) if entry.startswith("MIG-") else named):
            break  # as CUDA does
        chosen.append(named[0])
    return chosen


def clock_event_reasons(hardware: Hardware) -> int | None:
    """Drivers before 535 know them as throttle reasons."""
    reasons = ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetCurrentClocksEventReasons(gpu))
    if reasons is None:
        return ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))
    return reasons


def is_exclusive(hardware: Hardware) -> bool:
    """Whether it refuses a second process."""
    mode = ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetComputeMode(gpu))
    return mode not in (None, 0)


def free_memory(hardware: Hardware) -> int | None:
    return ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetMemoryInfo(gpu).free)


def further_contexts(hardware: Hardware, wanted: int) -> int:
    """How many processes fit beside one that measures, which keeps half of the free memory."""
    free = free_memory(hardware)
    fitting = wanted if free is None else free // (2 * CONTEXT_BYTES)
    return 0 if is_exclusive(hardware) else min(wanted, fitting)


def ask_gpu(hardware: Hardware, question: Callable[[Any, Any], Any]) -> Any:
    """`question(nvml, handle)`, or None where NVML cannot say."""
    library = nvml() if hardware.kind == "gpu" else None
    if library is None:
        return None
    try:
        return question(library, library.nvmlDeviceGetHandleByUUID(hardware.uuid))
    except library.NVMLError:
        return None


def package_versions(*names: str) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def require_one_cupy() -> None:
    found = list(package_versions(*CUPY_PACKAGES))
    if not found:
        raise MachineError(
            "there is a GPU, but CuPy is not installed; install kernelsweep with the extra "
            "cuda12 or cuda13, or choose devices=[cpu]"
        )
    if len(found) > 1:
        raise MachineError(
            f"{' and '.join(found)} are both installed, which breaks each; "
            "delete the environment and install only one CUDA version"
        )
