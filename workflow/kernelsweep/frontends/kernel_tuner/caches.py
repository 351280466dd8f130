"""A call's `cache` file. Kernel Tuner's survives any edit; our entries say what they measured."""

import platform
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from kernelsweep.backends.compiler import build_key
from kernelsweep.bench.executor import Executor
from kernelsweep.core.errors import InputError, TrialError
from kernelsweep.core.files import digest
from kernelsweep.core.records import Config, Status, Trial
from kernelsweep.frontends.kernel_tuner.operation import ScriptKernel
from kernelsweep.results.exchange.cache import write_cache
from kernelsweep.results.exchange.importing import read_recording
from kernelsweep.results.exchange.recording import Recording, as_json, extents_of

STAMP = "kernelsweep_stamp"
TIMING_VERSION = 1  # raise it when a script's kernels are timed in another way
WRITE_SECONDS = 5  # between writes; and never more than a tenth of the time


class TimingStamps:
    """What the time and the observed values of a configuration depend on. The contents of arrays
    do not count, as scripts draw new ones in each run. Nor does the check: it is always redone."""

    def __init__(self, kernel: ScriptKernel, executor: Executor) -> None:
        self._kernel, self._executor = kernel, executor
        machine = executor.device.name, executor.pool.cores
        watching = [_settings_of(each) for each in kernel.call.observers]
        self._shared = digest(TIMING_VERSION, machine, int(kernel.call.iterations), watching)

    def of(self, config: Config) -> str:
        try:
            plan, build = self._kernel.prepare(config, self._executor.device)
            code = build_key(build)
        except TrialError:
            return ""
        shapes = [start.shape for start in self._kernel.arguments.of(config).starts.values()]
        return digest(self._shared, code, plan.steps, shapes)

    def is_current(self, trial: Trial) -> bool:
        """Whether a trial of ours may stand, if its check comes out as it did."""
        if trial.extra[STAMP] != self.of(trial.config):
            return False
        if trial.status == Status.TIMEOUT:
            return trial.message.endswith(f" {self._executor.timeout:g} s")
        # Any other fault may be the machine's.
        return trial.status in (Status.OK, Status.WRONG, Status.CRASHED)


def _settings_of(observer: Any) -> object:
    """Kernel Tuner's own observers keep their settings as plain values, beside handles of devices.
    What a script's class or function depends on cannot be told, so it matches no other call."""
    kind, state = type(observer), vars(observer)
    if not kind.__module__.startswith("kernel_tuner.") or any(map(callable, state.values())):
        return uuid4().hex
    plain = {name: v for name, v in state.items() if isinstance(v, int | float | str | list | dict)}
    continuous = state.get("continuous_observer")
    return kind.__name__, plain, continuous and _settings_of(continuous)


class Cache:
    def __init__(self, named: object, call: Recording, replay: bool = False) -> None:
        """`call` is what a new file would hold."""
        has_suffix = str(named).endswith((".json", ".json.gz"))
        path = Path(str(named) if has_suffix else f"{named}.json").absolute()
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
        held = self.get(trial.config)
        if held and held.extra.get("timestamp") == trial.extra["timestamp"]:
            return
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
            trials, notes = list(self._trials.values()), self._call.notes | self.found.notes
            write_cache(
                self.path, replace(self._call, parameters=values, trials=trials, notes=notes)
            )
            self._due = begun + max(WRITE_SECONDS, 10 * (time.monotonic() - begun))
            self._changed = False

    def _key(self, config: Config) -> tuple[str, ...]:
        return tuple(as_json(config[name]) for name in self._call.parameters)

    def _require_same(self, replay: bool) -> None:
        found, call = self.found, self._call
        # Kernel Tuner names the device of a host function by its architecture.
        any_device = replay or found.device in (platform.processor(), platform.machine())
        sizes = extents_of(found.problem_size), extents_of(call.problem_size)
        differences = {
            "device": (call.device if any_device else found.device, call.device),
            "kernel": (found.kernel or call.kernel, call.kernel),
            "problem size": [[*each, 1, 1][:3] for each in sizes] if all(sizes) else (None, None),
            "parameters": (sorted(found.parameters), sorted(call.parameters)),
        }
        for what, (held, asked) in differences.items():
            if held != asked:
                raise InputError(
                    f"{self.path} is for the {what} {held}, not {asked}; name another cache"
                )
