"""Turn the `devices` of the config into hardware."""

import re
from dataclasses import dataclass, replace

from kernelsweep.core.device import Kind
from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.machine import Hardware, this_cpu, visible_gpus, why_no_gpu
from kernelsweep.core.records import tagged

LABEL = r"\w[\w.+-]*"
TAG = r"\w[\w.+-]{0,39}"
RESERVED_LABELS = ("published", "history")


@dataclass(frozen=True)
class Target:
    """A device to measure. Its label names its folder and its rows."""

    model: str
    kind: Kind
    driver: str = ""  # unknown if the device is on another node
    tag: str | None = None

    @property
    def label(self) -> str:
        return tagged(self.model, self.tag)

    def present(self) -> list[Hardware]:
        """The devices of this model on this machine."""
        fitting = [each for each in self._of_its_kind() if each.answers_to(self.model)]
        fitting = [each for each in fitting if each.label == self.model] or fitting
        if len(labels := sorted({each.label for each in fitting})) > 1:
            raise InputError(
                f"devices: {self.model} names several models; choose {' or '.join(labels)}"
            )
        return fitting

    def candidates(self) -> list[Hardware]:
        """The same for a job, which cannot do without one."""
        if present := self.present():
            return present
        found = ", ".join(hardware.name for hardware in self._of_its_kind()) or "no GPU"
        raise MachineError(f"this job is for the device {self.model}, but this machine has {found}")

    def hardware(self) -> Hardware:
        return self.candidates()[0]

    def _of_its_kind(self) -> list[Hardware]:
        return [this_cpu()] if self.kind == "cpu" else visible_gpus()


def resolve_targets(devices: list[str], tag: str | None = None) -> list[Target]:
    if tag and not re.fullmatch(TAG, tag):
        raise InputError(
            f"tag: {tag!r} cannot name a run; use up to 40 letters, digits and . + _ -"
        )
    targets = [replace(_resolve(device), tag=tag) for device in devices]
    return list({target.label: target for target in targets}.values())


def _resolve(device: str) -> Target:
    label = device.casefold()
    if label not in ("auto", "gpu", "cpu"):
        if not re.fullmatch(LABEL, label) or label in RESERVED_LABELS:
            raise InputError(f"devices: {device!r} is not auto, gpu, cpu or a label such as h100")
        if label.startswith("cpu-"):
            return Target(label, "cpu")
        drivers = (gpu.driver for gpu in Target(label, "gpu").present())
        return Target(label, "gpu", next(drivers, ""))
    gpus = [] if label == "cpu" else visible_gpus()
    if label != "cpu" and not gpus and (reason := why_no_gpu()):
        raise InputError(f"no GPU can be used: {reason}. To measure the CPU, set devices=[cpu]")
    if label == "gpu" and not gpus:
        raise InputError(
            "devices: gpu was asked for, but no NVIDIA GPU is visible. "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or choose devices=[cpu]; "
            "on a cluster's head node, name the model, as in devices=[h100]"
        )
    hardware = gpus[0] if gpus else this_cpu()
    return Target(hardware.label, hardware.kind, hardware.driver)
