"""Check a configuration that no result vouches for, or tune a new shape, and remember it on disk.

That work has a process of its own, `examination`, so nothing of it touches the caller's streams,
threads or settings, and it may run in the middle of a graph capture.
"""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from kernelsweep.backends.build import cache_folder
from kernelsweep.backends.compiler import toolchain
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.device import Device
from kernelsweep.core.errors import REPEAT, MachineError
from kernelsweep.core.files import digest, make_folder
from kernelsweep.core.records import Config, Row, Trial, assignments
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.results.faults import sticks
from kernelsweep.results.measurements import Measurement, all_current_in, current_in, next_in
from kernelsweep.results.outdated import fingerprint_of
from kernelsweep.results.winners import Winner
from kernelsweep.runtime.standings import Choice, as_stored

VERSION = 1  # raise it when the check becomes stricter
TABLE, RANKING = "checks", "ranking"


@dataclass(frozen=True)
class Request:
    folder: Path  # of the operation
    fingerprints: Mapping[str, str]  # of the sources that the caller has loaded
    device: Device
    place: int  # the GPU's number
    dimensions: Dimensions  # of the call
    timeout: float
    answer: Path  # to write


@dataclass(frozen=True)
class CheckRequest(Request):
    choice: Choice
    nbytes: int  # of the call's operands


@dataclass(frozen=True)
class TuneRequest(Request):
    """For the implementations that have a fingerprint."""

    starts: Sequence[Choice]
    winners: Sequence[Winner]
    pins: Config


class Verdicts:
    """Those of one operation on one device model."""

    def __init__(self, operation: Operation, device: Device, place: int, timeout: float) -> None:
        self._operation, self._device, self._place = operation, device, place
        self._timeout = timeout
        self._sources: dict[str, tuple[str, str]] = {}
        self._passed: set[tuple[str, str]] = set()

    def objection(
        self, choice: Choice, is_vouched_for: bool, dimensions: Dimensions, nbytes: int
    ) -> str | None:
        """Why it must not run. This checks it if nobody has."""
        if choice.identity in self._passed:
            return None
        folder = self._folder(choice)
        trial = self._stored(folder)
        if not (trial or is_vouched_for):
            with _locked(folder):
                call = self._call([choice.implementation], dimensions, folder)
                request = CheckRequest(**call, choice=choice, nbytes=nbytes)
                trial = self._stored(folder) or _examined(request)
        if trial and not trial.ok:
            return f"{trial.status}: {trial.message.partition(REPEAT)[0]}"
        self._passed.add(choice.identity)
        return None

    def tuned(
        self, names: Sequence[str], dimensions: Dimensions, pins: Config
    ) -> list[Choice] | None:
        """The fastest first, if these implementations have been tuned at this shape."""
        folder = self._shape_folder(names, dimensions, pins)
        if not (stored := current_in(folder, self._operation.folder)):
            return None
        return [_choice_in(row, assignments(dimensions)) for row in stored.rows[RANKING]]

    def tune(
        self,
        names: Sequence[str],
        dimensions: Dimensions,
        pins: Config,
        starts: Sequence[Choice],
        winners: Sequence[Winner],
    ) -> list[Choice]:
        """What turns out wrong gets that as its verdict, and is returned."""
        with _locked(folder := self._shape_folder(names, dimensions, pins)):
            if self.tuned(names, dimensions, pins) is not None:
                return []
            call = self._call(names, dimensions, folder)
            found = _answer_to(TuneRequest(**call, starts=starts, winners=winners, pins=pins))
            for row in found.rows[TABLE]:
                self._passed.discard((choice := _choice_in(row)).identity)
                verdict = next_in(self._folder(choice), ".json")
                replace(found, path=verdict, rows={TABLE: [row]}).write()
        return list(map(_choice_in, found.rows[TABLE]))

    def _call(self, names: Sequence[str], dimensions: Dimensions, folder: Path) -> dict[str, Any]:
        """The fields that all requests have."""
        fingerprints = {name: self._source(name)[0] for name in names}
        where = self._device, self._place, dimensions, self._timeout
        return vars(Request(self._operation.folder, fingerprints, *where, next_in(folder, ".json")))

    def _source(self, name: str) -> tuple[str, str]:
        """An implementation's fingerprint, and the version of its compiler."""
        if name not in self._sources:
            language = self._operation.implementations[name].language
            compiler = toolchain(language).version(language)
            self._sources[name] = fingerprint_of(self._operation, name, {}), compiler
        return self._sources[name]

    def _folder(self, choice: Choice) -> Path:
        fingerprint, compiler = self._source(choice.implementation)
        key = digest(VERSION, fingerprint, choice.identity, self._device.name, compiler)
        return cache_folder() / "verdicts" / key

    def _shape_folder(self, names: Sequence[str], dimensions: Dimensions, pins: Config) -> Path:
        device, shape = self._device, sorted(as_stored(dimensions).items())
        code = [(name, self._source(name)) for name in names]
        return self._tuned / digest(VERSION, code, device.name, device.multiprocessors, shape, pins)

    @property
    def has_tuned(self) -> bool:
        """At any shape. It spares other calls the search."""
        return self._tuned.is_dir()

    @property
    def _tuned(self) -> Path:
        return cache_folder() / "tuned" / self._operation.name

    def _stored(self, folder: Path) -> Trial | None:
        """A fault outweighs any pass."""
        found = map(_trial_in, all_current_in(folder, self._operation.folder))
        return min(found, key=lambda trial: trial.ok, default=None)


def _locked(folder: Path) -> FileLock:
    """The ranks of one job all come at once."""
    make_folder(folder)
    return FileLock(folder / ".lock")


def _answer_to(request: Request) -> Measurement:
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
    return Measurement.read(request.answer)


def _examined(request: CheckRequest) -> Trial:
    trial = _trial_in(_answer_to(request))
    if not (trial.ok or sticks(trial.status, trial.message)):
        request.answer.unlink()  # another call, or more free memory, may give another
    return trial


def _trial_in(verdict: Measurement) -> Trial:
    return Trial.from_row(verdict.rows[TABLE][0])


def _choice_in(row: Row, size: str | None = None) -> Choice:
    return Choice(row["implementation"], json.loads(row["config"]), "tuned", size)
