"""A call's `cache` file. Kernel Tuner's survives any edit; our entries say what they measured."""

import platform
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError
from kernelsweep.exchange.cache import write_cache
from kernelsweep.exchange.reading import read_recording
from kernelsweep.exchange.recording import Recording, as_json
from kernelsweep.records import Config, Status, Trial

STAMP = "kernelsweep_stamp"
WRITE_SECONDS = 5  # between writes; and never more than a tenth of the time


def cache_path(cache: Any) -> Path:
    named = str(cache)
    return Path(named if named.endswith((".json", ".json.gz")) else f"{named}.json").absolute()


def is_current(trial: Trial, stamp: list[str], timeout: float) -> bool:
    """Whether a trial of ours would come out the same again. Scripts draw new inputs in each run,
    so other data alone changes nothing; another answer to the same inputs does."""
    code, inputs, answers = trial.extra[STAMP]
    if code != stamp[0] or (inputs == stamp[1] and answers != stamp[2]):
        return False
    if trial.status == Status.TIMEOUT:
        return trial.message.endswith(f" {timeout:g} s")
    return trial.status in (Status.OK, Status.WRONG, Status.CRASHED)  # others may be the machine's


class Cache:
    def __init__(self, path: Path, call: Recording, replay: bool = False) -> None:
        """`call` is what a new file would hold."""
        self.path, self._call, self._due, self._changed = path, call, 0.0, False
        if replay and not path.exists():
            raise InputError(f"simulation_mode needs a cache, and {path} does not exist")
        if not replay and path.suffix == ".gz":
            raise InputError(f"cannot add to {path}; unpack it, or set simulation_mode=True")
        has_content = path.exists() and (replay or path.stat().st_size)
        self.found = read_recording(path) if has_content else replace(call, trials=[])
        self._require_same(replay)
        self._trials = {self._key(trial.config): trial for trial in self.found.trials}

    def get(self, config: Config) -> Trial | None:
        trial = self._trials.get(self._key(config))
        return trial and replace(trial, config=config, extra=dict(trial.extra))

    def put(self, trial: Trial) -> None:
        self._trials[self._key(trial.config)], self._changed = trial, True
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        if self._changed:
            begun = time.monotonic()
            values = {
                name: list({str(v): v for v in [*self.found.parameters[name], *own]}.values())
                for name, own in self._call.parameters.items()
            }
            trials = list(self._trials.values())
            write_cache(self.path, replace(self._call, parameters=values, trials=trials))
            self._due = begun + max(WRITE_SECONDS, 10 * (time.monotonic() - begun))
            self._changed = False

    def _key(self, config: Config) -> tuple[str, ...]:
        return tuple(as_json(config[name]) for name in self._call.parameters)

    def _require_same(self, replay: bool) -> None:
        found, call = self.found, self._call
        # Kernel Tuner names the device of a host function by its architecture.
        any_device = replay or found.device in (platform.processor(), platform.machine())
        sizes = _extents(found.problem_size), _extents(call.problem_size)
        differences = {
            "device": (call.device if any_device else found.device, call.device),
            "kernel": (found.kernel or call.kernel, call.kernel),
            "problem size": sizes if None not in sizes else (None, None),
            "parameters": (sorted(found.parameters), sorted(call.parameters)),
        }
        for what, (held, asked) in differences.items():
            if held != asked:
                raise InputError(
                    f"{self.path} is for the {what} {held}, not {asked}; name another cache"
                )


def _extents(size: Any) -> list[Any] | None:
    if size is None or size == "callable":
        return None
    extents = size if isinstance(size, list) else [size]
    return [*extents, 1, 1, 1][:3]
