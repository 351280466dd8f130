"""What competes in an operation: implementations and baselines, each with its space."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from kernelsweep.core.device import Device, Kind
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import Config
from kernelsweep.declaration.autotuners import Autotuned
from kernelsweep.declaration.plan import Buffer, Plan

Language = Literal["cuda", "opencl", "c", "fortran", "python"]
Tolerance = float | Mapping[str, float] | Callable[..., float | Mapping[str, float]] | None
Unit = str | Callable[..., str]

MOST_COMBINATIONS = 2_000_000  # of a space, before `where`
KINDS_BY_LANGUAGE: dict[str, tuple[Kind, ...]] = {
    "cuda": ("gpu",),
    "opencl": ("gpu", "cpu"),
    "c": ("cpu",),
    "fortran": ("cpu",),
}


@dataclass(kw_only=True)
class Contender:
    """What implementations and baselines have in common."""

    name: str
    function: Callable[..., Any]
    kinds: tuple[Kind, ...]
    language: Language = "python"  # then `function` does the work itself, and records no plan
    tune: dict[str, list[Any]] = field(default_factory=dict)
    where: Callable[..., object] | None = None
    limit: Tolerance = None
    unit: Unit | None = None
    capture: bool = True  # false for a callable that is known to wait for the GPU
    returns_views: bool = False  # as PyTorch's modules may; otherwise that is work left undone
    file: Path | None = None  # that holds it, if no declaration does
    digest: str = ""  # of that file
    autotuned: tuple[Autotuned, ...] = ()  # the Triton kernels whose configurations are in `tune`

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def is_callable(self) -> bool:
        return self.language == "python"

    @property
    def needs_gpu(self) -> bool:
        return self.kinds == ("gpu",)

    def admits(self, values: Mapping[str, Any]) -> bool:
        """`values` holds a configuration, the dimensions and `device`."""
        return self.where is None or bool(call(self.where, values))


@dataclass(kw_only=True)
class Baseline(Contender):
    rival: bool = True  # if false, it is shown without ranking against it
    # Completes the outputs in place before each check, untimed, for a library that is spared a
    # step which the kernels fuse. Applying it twice must change nothing.
    finish: Callable[..., object] | None = None

    @property
    def has_space(self) -> bool:
        return bool(self.tune or self.where)


@dataclass(kw_only=True)
class Implementation(Contender):
    source: str | Callable[..., str] = ""
    arch: str | None = None
    flags: tuple[str, ...] = ()
    features: Callable[..., Mapping[str, float]] | None = None  # that its time depends on

    @property
    def has_source_file(self) -> bool:
        return not (self.is_callable or callable(self.source))

    def offers(self, config: Config, values: Mapping[str, Any]) -> bool:
        """Of a stored configuration: the declaration may have changed since."""
        return config.keys() == self.tune.keys() and self.admits({**values, **config})

    def require_device(self, device: Device) -> None:
        if not device.supports(self.arch):
            raise Unavailable(f"needs {self.arch}; {device.name} is {device.arch}")

    def record(self, values: Mapping[str, Any], buffers: Iterable[Buffer]) -> Plan:
        """The plan of one call. `values` holds a configuration, the dimensions and `device`."""
        plan = Plan()
        call(self.function, {**values, **{each.name: each for each in buffers}, "plan": plan})
        return plan


def within_limit(name: str, values: Iterable[Any]) -> list[Any]:
    listed = list(itertools.islice(values, MOST_COMBINATIONS + 1))
    if len(listed) > MOST_COMBINATIONS:
        raise ValueError(
            f"{name} has too many values: the limit is {MOST_COMBINATIONS:,} combinations"
        )
    return listed


def tunable_values(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"the values of {name} must be a list, such as [{values!r}]")
    plain = [v.item() if isinstance(v, np.generic) else v for v in within_limit(name, values)]
    if not all(isinstance(value, int | float | str) for value in plain):
        raise ValueError(f"the values of {name} must be numbers or text")
    return list(dict.fromkeys(plain))
