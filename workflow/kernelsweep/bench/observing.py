"""Kernel Tuner's observers, around further calls of a kernel that has been checked and timed.

An observer lives in the job's process and the kernel in the worker. So a slow observer spoils no
time, and a crashing kernel takes no observer with it.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import InputError, TrialError, describe
from kernelsweep.core.records import Row, Trial
from kernelsweep.declaration.metrics import NO_CLOCK_CHANGES, changes_clocks
from kernelsweep.declaration.operation import Array

ITERATIONS = 7  # as in Kernel Tuner
DURING_SECONDS = 1e-4  # between calls of `during`
OBSERVED = 0  # its number among the session's finalists


class Observers:
    def __init__(self, observers: Sequence[Any], executor: Executor, iterations: int) -> None:
        self._executor, self._iterations = executor, iterations
        hardware = executor.hardware
        env = {"device_name": hardware.name, "uuid": hardware.uuid}
        # What an observer knows as `self.dev`. The last call's time is in milliseconds.
        self._device = SimpleNamespace(
            name=hardware.name, env=env, num_regs=None, last_execution_time=None
        )
        self._notes: dict[int, str] = {}  # by the identity of an observer that has failed
        for observer in observers:
            if changes_clocks(observer):
                raise InputError(NO_CLOCK_CHANGES)
            self._hook([observer], "register_device", self._device)
            if control := getattr(observer, "nvml", None):
                control.pwr_limit_default = None  # or NVMLObserver sets the limit when it ends
        self._unregistered = dict(self._notes)
        registered = [each for each in observers if id(each) not in self._notes]
        parts = (getattr(each, "continuous_observer", None) for each in registered)
        self._all = [*registered, *filter(None, parts)]

    def observe(self, problem: Problem, entry: Entry, trial: Trial) -> Trial:
        """The trial, with the observers' results among its extra columns."""
        if not trial.ok or not (self._all or self._unregistered):
            return trial
        executor, self._notes = self._executor, dict(self._unregistered)
        self._device.num_regs = trial.extra.get("registers")
        self._hook(self._all, "register_configuration", dict(entry.config))
        try:
            executor.call(Session.enter, problem, entry, OBSERVED)
            results = self._watch_all(trial)
            executor.worker.call(Session.dismiss)
        except TrialError as fault:
            return fault.as_trial(entry.config)
        if self._notes:
            results["metric_note"] = "; ".join(self._notes.values())
        return replace(trial, extra=trial.extra | results)

    def _watch_all(self, trial: Trial) -> Row:
        prologue, continuous, of_outputs = (
            [each for each in self._all if any(c.__name__ == kind for c in type(each).__mro__)]
            for kind in ("PrologueObserver", "ContinuousObserver", "OutputObserver")
        )
        ordinary = [each for each in self._all if each not in (*prologue, *continuous)]
        if of_outputs:
            self._watch([])
            self._hook(of_outputs, "process_output", *self._executor.worker.call(_outputs))
        for observer in prologue:
            self._watch([observer])
        for _ in range(self._iterations if ordinary else 0):
            self._watch(ordinary)
        results = self._results([*prologue, *ordinary])
        if continuous:
            for observer in continuous:
                observer.results = {"time": (trial.time_us or 0) / 1e3, **results}
            self._watch(continuous, max(each.continuous_duration for each in continuous))
        return results | self._results(continuous)

    def _watch(self, observers: Sequence[Any], seconds: float = 0) -> None:
        """One call, or calls back to back for this long."""
        call, timeout = self._executor.worker.call, self._executor.timeout + seconds
        call(_restore)
        with ThreadPoolExecutor(1) as thread:
            self._hook(observers, "before_start")
            running = thread.submit(call, _run, seconds, timeout=timeout)
            self._hook(observers, "after_start")
            self._hook(observers, "during")
            while not wait([running], DURING_SECONDS).done:
                self._hook(observers, "during")
            self._device.last_execution_time = running.result() * 1e3
            self._hook(observers, "after_finish")

    def _results(self, observers: Sequence[Any]) -> Row:
        results: Row = {}
        for observer in observers:
            with self._noting(observer, "get_results"):
                own = dict(observer.get_results())  # also after a failure: it resets the observer
                results |= {} if id(observer) in self._notes else own
        return results

    def _hook(self, observers: Sequence[Any], name: str, *arguments: Any) -> None:
        for observer in observers:
            if id(observer) not in self._notes and hasattr(observer, name):
                with self._noting(observer, name):
                    getattr(observer, name)(*arguments)

    @contextmanager
    def _noting(self, observer: Any, hook: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            note = f"{type(observer).__name__}.{hook}: {describe(error)}"
            self._notes.setdefault(id(observer), note)


def _restore(session: Session) -> None:
    session.finalists[OBSERVED].restore()
    session.runtime.synchronize()


def _run(session: Session, seconds: float) -> float:
    attempt, end = session.finalists[OBSERVED], time.monotonic() + seconds
    latest = attempt.bare_sample() if seconds else attempt.bare_call()
    while time.monotonic() < end:
        latest = attempt.bare_sample()
    return latest


def _outputs(session: Session) -> tuple[list[Array], list[Array]]:
    """The reference and the operands, in the order of the operands. An input has no reference."""
    attempt, to_host = session.finalists[OBSERVED], session.runtime.to_host
    attempt.runnable.collect()
    held, operands = attempt.workspace.held[0], attempt.workspace.operands
    answers = [held.answer(name) if name in held.comparisons else None for name in operands]
    return answers, [to_host(region.array(0)) for region in operands.values()]
