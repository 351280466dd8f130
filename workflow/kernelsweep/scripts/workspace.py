"""The worker's part: a script's arrays on the device, and the checks that a script asks for."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import timing
from kernelsweep.backends.runtime import Runnable, Runtime
from kernelsweep.errors import WrongResult
from kernelsweep.evaluation.session import Session
from kernelsweep.evaluation.task import Candidate, Problem
from kernelsweep.evaluation.workspace import MOST_COPIES, Workspace
from kernelsweep.operation import Arrays, Operation
from kernelsweep.plan import ceil_div
from kernelsweep.problem import Expected
from kernelsweep.records import Config, Row

RTOL = 1e-5  # of numpy.allclose, which is Kernel Tuner's check
LONGEST_CPU_PASS_SECONDS = 0.03  # a script may ask for any number of samples
SLOT = 0  # among the session's finalists, of the configuration on trial


class ScriptWorkspace(Workspace):
    """A script does not say which arrays its kernel writes, and any may be read first. So all
    start with the script's contents, and one that changes is from then on restored as in-place."""

    problem: "ScriptProblem"

    def __init__(self, runtime: Runtime, problem: "ScriptProblem", files: Config) -> None:
        super().__init__(runtime, replace(problem, **files), files)
        self._unchecked = False

    def reset(self, runnable: Runnable, poison: int) -> None:
        if self._unchecked:
            self._notice_writes()
        self._unchecked = True
        super().reset(runnable, poison)

    def check(
        self, runnable: Runnable, limits: Mapping[str, float], copies: int
    ) -> tuple[float, float]:
        runnable.collect()
        self._notice_writes()
        self._unchecked = False
        self._check_bounds(runnable)
        errors = [self._compare(name, limits.get(name, math.inf), copies) for name in self.expected]
        return max(errors, default=0.0), 0.0

    def contents(self, names: Sequence[str]) -> Arrays:
        """The bytes of those that any call has written."""
        written = [name for name in names if name in self.in_place]
        return {name: self.runtime.to_host(self.operands[name].data(0)) for name in written}

    def _count_copies(self) -> int:
        if self.problem.language == "cuda":
            return super()._count_copies()
        # OpenCL sends every copy through the host before each sample.
        wanted = ceil_div(self.runtime.rotation_bytes, max(self.operand_bytes, 1))
        return min(wanted, MOST_COPIES) if self.problem.timed else 1

    def _notice_writes(self) -> None:
        for name, seal in list(self._seals.items()):
            if not self.runtime.intact(self.operands[name], seal):
                del self._seals[name]
                self._originals[name] = self.runtime.xp.asarray(self.problem.inputs(np)[name])
                self.in_place.append(name)

    def _compare(self, name: str, limit: float, copies: int) -> float:
        """The usual error. The output must be within `atol`, and that error within `limit`."""
        region, expected, atol = self.operands[name], self.expected[name], self.problem.atol
        rms = self._scales[name]
        worst = usual = self.runtime.deviation(region, expected, rms, limit, copies)
        rtol = RTOL if expected.dtype.kind in "fc" or atol >= 1 else 0.0
        reason = f"atol={atol:g} would pass an all-zero or unwritten output, so the limit is"
        reason += f" an error of {limit:.3g}"
        if usual.error <= limit:
            if usual.error <= rtol and usual.error * rms <= atol:
                return usual.error
            # On this scale, an error within RTOL is numpy.allclose.
            worst = self.runtime.deviation(region, expected, atol / RTOL, rtol, copies)
            if worst.error <= rtol:
                return usual.error
            reason = f"atol={atol:g}"
        at = slice(worst.position, worst.position + 1)
        got, wanted = (
            self.runtime.to_host(array.reshape(-1)[at])[0]
            for array in (region.array(worst.copy), expected.answers[0])
        )
        wrong = WrongResult(
            f"element {worst.position} of {name} is {got!s}, expected {wanted!s} ({reason})"
        )
        wrong.error = usual.error
        raise wrong


@dataclass(frozen=True)
class ScriptProblem(Problem):
    """One call. Its arrays may depend on the configuration, so each candidate names their files
    in its `reference_config`."""

    language: str = "cuda"
    atol: float = 0.0
    array_files: Mapping[str, str] = field(default_factory=dict)
    answer_files: Mapping[str, str] = field(default_factory=dict)
    on_host: Sequence[str] = ()

    workspace_type = ScriptWorkspace

    @property
    def operation(self) -> Operation:
        return Operation(sizes={self.case.label: {}}, on_host=self.on_host)

    def inputs(self, xp: ModuleType) -> Arrays:
        return {name: _mapped(file) for name, file in self.array_files.items()}

    def expected(self, inputs: Arrays, xp: ModuleType, config: Config) -> dict[str, Expected]:
        return {
            name: Expected(inputs[name].dtype, [_mapped(file)])
            for name, file in self.answer_files.items()
        }


def _mapped(file: str) -> Any:
    return np.asarray(np.load(file, mmap_mode="r"))


def first_call(session: Session, problem: Problem, candidate: Candidate) -> float:
    session.finalists[SLOT] = session.attempt(problem, candidate)
    return session.finalists[SLOT].check_first_call()


def start_timing(session: Session, first_seconds: float) -> None:
    attempt, kind = session.finalists[SLOT], session.runtime.device.kind
    if kind == "cpu":
        affordable = int(LONGEST_CPU_PASS_SECONDS / max(first_seconds, 1e-9))
        attempt.runnable.copies = max(1, min(attempt.runnable.copies, affordable))
    attempt.start_timing(timing.SWEEP[kind], first_seconds)


def outputs(session: Session, names: Sequence[str]) -> Arrays:
    workspace = session.finalists[SLOT].workspace
    assert isinstance(workspace, ScriptWorkspace)
    return workspace.contents(names)


def run_once(
    session: Session, problem: Problem, candidate: Candidate, names: Sequence[str]
) -> Arrays:
    with closing(session.attempt(problem, candidate)) as attempt:
        attempt.check_first_call()
        assert isinstance(attempt.workspace, ScriptWorkspace)
        return attempt.workspace.contents(names)


def describe_opencl(session: Session) -> Row:
    from kernelsweep.backends.opencl import open_queue

    device = open_queue(session.runtime.device).device
    return {
        "platform_name": device.platform.name,
        "platform_version": device.platform.version,
        "device_name": device.name,
        "device_version": device.version,
        "opencl_c_version": device.opencl_c_version,
        "driver_version": device.driver_version,
        "max_threads": device.max_work_group_size,
    }


def describe_gpu(session: Session) -> Row:
    runtime = session.runtime.xp.cuda.runtime
    properties = runtime.getDeviceProperties(0).items()
    return {
        "compute_capability": str(session.runtime.device.capability),
        "cuda_version": runtime.driverGetVersion(),
        "pci_bus_id": runtime.deviceGetPCIBusId(0),
        "device_properties": {name: each for name, each in properties if isinstance(each, int)},
    }
