"""Check a configuration that no result vouches for, and remember the verdict on disk.

The check has a process of its own, `examination`, so nothing of it touches the caller's streams,
threads or settings, and it may run in the middle of a graph capture.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from kernelsweep.backends.build import cache_folder
from kernelsweep.backends.compiler import toolchain
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.device import Device
from kernelsweep.core.errors import REPEAT, MachineError
from kernelsweep.core.files import digest, make_folder
from kernelsweep.core.records import Trial
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.results.faults import sticks
from kernelsweep.results.measurements import Measurement, all_current_in, next_in
from kernelsweep.results.outdated import fingerprint_of
from kernelsweep.runtime.standings import Choice

VERSION = 1  # raise it when the check becomes stricter
TABLE = "checks"


@dataclass(frozen=True)
class Request:
    folder: Path  # of the operation
    fingerprint: str  # of the source that the caller has loaded
    choice: Choice
    device: Device
    place: int  # the GPU's number
    dimensions: Dimensions  # of the call
    nbytes: int  # of its operands
    timeout: float
    verdict: Path  # to write


class Verdicts:
    """Those of one operation on one device model."""

    def __init__(self, operation: Operation, device: Device, place: int, timeout: float) -> None:
        self._operation, self._device, self._place = operation, device, place
        self._timeout = timeout
        self._passed: set[tuple[str, str]] = set()

    def objection(
        self, choice: Choice, is_vouched_for: bool, dimensions: Dimensions, nbytes: int
    ) -> str | None:
        """Why it must not run. This checks it if nobody has."""
        if choice.identity in self._passed:
            return None
        operation = self._operation
        fingerprint = fingerprint_of(operation, choice.implementation, {})
        folder = self._folder(choice, fingerprint)
        trial = self._stored(folder)
        if not (trial or is_vouched_for):
            make_folder(folder)
            with FileLock(folder / ".lock"):  # the ranks of one job all come at once
                call = self._device, self._place, dimensions, nbytes, self._timeout
                verdict = next_in(folder, ".json")
                request = Request(operation.folder, fingerprint, choice, *call, verdict)
                trial = self._stored(folder) or _examined(request)
        if trial and not trial.ok:
            return f"{trial.status}: {trial.message.partition(REPEAT)[0]}"
        self._passed.add(choice.identity)
        return None

    def _folder(self, choice: Choice, fingerprint: str) -> Path:
        language = self._operation.implementations[choice.implementation].language
        compiler = toolchain(language).version(language)
        key = digest(VERSION, fingerprint, choice.identity, self._device.name, compiler)
        return cache_folder() / "verdicts" / key

    def _stored(self, folder: Path) -> Trial | None:
        """A fault outweighs any pass."""
        found = map(_trial_in, all_current_in(folder, self._operation.folder))
        return min(found, key=lambda trial: trial.ok, default=None)


def _examined(request: Request) -> Trial:
    environment = {name: value for name, value in os.environ.items() if name != OWNER_VARIABLE}
    done = subprocess.run(
        [sys.executable, "-Pm", f"{__package__}.examination"],
        input=pickle.dumps(request),
        capture_output=True,
        # The declaration may import what only the caller's path leads to.
        env=environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        check=False,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise MachineError(f"{request.folder.name} cannot be checked before its first use: {said}")
    trial = _trial_in(Measurement.read(request.verdict))
    if not (trial.ok or sticks(trial.status, trial.message)):
        request.verdict.unlink()  # another call, or more free memory, may give another
    return trial


def _trial_in(verdict: Measurement) -> Trial:
    return Trial.from_row(verdict.rows[TABLE][0])
