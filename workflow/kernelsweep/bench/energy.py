"""Energy from NVML's counter, tick to tick, while calls run back to back. Nothing is ever set."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Candidate, Problem
from kernelsweep.bench.timing import FINAL, POWER_CAP, is_shared
from kernelsweep.core.machine import Hardware, ask_gpu, clock_event_reasons, nvml
from kernelsweep.core.records import Row

# The counter steps on a steady beat, but a read can stall for 20 ms and see a step late.
BEAT_SECONDS, MOST_LATENESS = 0.1, 0.03
LONGEST_TICK_SECONDS = 2.0
POLL_SECONDS = 5e-4

SETTLE_SECONDS = 0.03  # of load, before the first tick that counts
WINDOW_SECONDS = 0.19  # two beats
STEADY = 0.02  # between the power in the two halves of the window
LONGEST_SECONDS = 1.5  # of waiting for that
# The power limiter overshoots at first, and then swings, in steps that look steady for two beats.
NEAR_LIMIT = 0.9
LIMITER_SETTLE_SECONDS, LIMITED_WINDOW_SECONDS = 0.5, 0.99
# Long replays, so that the GPU hardly rests between them.
EFFORT = replace(FINAL["gpu"], sample_seconds=2.5e-3)


class NoReading(Exception):
    """NVML cannot say. The message is the reason."""


class Tick(NamedTuple):
    """A step of the counter: only at that moment is the energy known."""

    seen_at: float
    seconds: float  # by the counter's own beat, where it has the usual one
    joules: float


def watts(ticks: Sequence[Tick]) -> float:
    return (ticks[-1].joules - ticks[0].joules) / (ticks[-1].seconds - ticks[0].seconds)


def counter_ticks(read_joules: Callable[[], float]) -> Iterator[Tick]:
    last = Tick(time.monotonic(), 0.0, read_joules())
    while True:
        time.sleep(POLL_SECONDS)
        joules, now = read_joules(), time.monotonic()
        waited = now - last.seen_at
        if joules > last.joules:
            on_beat = BEAT_SECONDS * round(waited / BEAT_SECONDS)
            passed = on_beat if on_beat and abs(waited - on_beat) <= MOST_LATENESS else waited
            last = Tick(now, last.seconds + passed, joules)
            yield last
        elif joules < last.joules or waited > LONGEST_TICK_SECONDS:
            raise NoReading("NVML's energy counter does not advance")


def steady_window(
    ticks: Iterator[Tick],
    begun: float,
    least_seconds: float,
    is_limited: Callable[[float], bool],
) -> list[Tick]:
    """The first span of ticks, once the load has settled, whose halves agree. Failing that, or if
    a step's power `is_limited`, a longer one, over which the swings even out."""
    seen: list[Tick] = []
    for tick in (each for each in ticks if each.seen_at - begun >= SETTLE_SECONDS):
        seen.append(tick)
        if len(seen) > 1 and is_limited(watts(seen[-2:])):
            seconds = max(least_seconds, LIMITED_WINDOW_SECONDS)
            return _span(itertools.chain(seen, ticks), begun + LIMITER_SETTLE_SECONDS, seconds)
        early = [each for each in seen[:-2] if tick.seconds - each.seconds >= least_seconds]
        if not early:
            continue
        window = seen[len(early) - 1 :]
        middle = len(window) // 2
        if abs(watts(window[: middle + 1]) / watts(window[middle:]) - 1) <= STEADY:
            return window
        if tick.seen_at - begun >= LONGEST_SECONDS:
            break
    return seen


def _span(ticks: Iterator[Tick], not_before: float, least_seconds: float) -> list[Tick]:
    span = [next(each for each in ticks if each.seen_at >= not_before)]
    while span[-1].seconds - span[0].seconds < least_seconds:
        span.append(next(ticks))
    return span


def _is_limited(hardware: Hardware, watts: float) -> bool:
    milliwatts = ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetEnforcedPowerLimit(gpu))
    reasons = clock_event_reasons(hardware)
    near_limit = bool(milliwatts) and watts >= NEAR_LIMIT * milliwatts / 1e3
    return near_limit or bool((reasons or 0) & POWER_CAP)


def _read_joules(hardware: Hardware) -> float:
    library = nvml() if hardware.kind == "gpu" else None
    if library is None:
        raise NoReading("energy is read from NVML, which covers NVIDIA GPUs only")
    try:
        gpu = library.nvmlDeviceGetHandleByUUID(hardware.uuid)
        return library.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1e3
    except library.NVMLError as error:
        raise NoReading(f"NVML has no energy counter for {hardware.name}: {error}") from None


class Sustained(NamedTuple):
    watts: float
    step_seconds: float  # by the host's clock
    call_seconds: float  # what the steps returned
    conditions: Row


def sustain(hardware: Hardware, step: Callable[[], float], least_seconds: float) -> Sustained:
    """Repeat the step until the counter has given a steady power."""
    ticks = counter_ticks(partial(_read_joules, hardware))
    steps: list[tuple[float, float, float]] = []  # start, end and what it returned

    def watch(begun: float) -> tuple[list[Tick], Row]:
        window = steady_window(ticks, begun, least_seconds, partial(_is_limited, hardware))
        return window, _conditions(hardware)

    with ThreadPoolExecutor(1) as thread:
        now = time.monotonic()
        watching = thread.submit(watch, now)
        while not (steps and watching.done()):
            before, seconds, now = now, step(), time.monotonic()
            steps.append((before, now, seconds))
        window, conditions = watching.result()
    first, last = window[0].seen_at, window[-1].seen_at
    inside = [each for each in steps if each[1] > first and each[0] < last]
    step_seconds = statistics.fmean(end - start for start, end, _ in inside)
    call_seconds = statistics.fmean(seconds for _, _, seconds in inside)
    return Sustained(watts(window), step_seconds, call_seconds, conditions)


def _conditions(hardware: Hardware) -> Row:
    questions: dict[str, Callable[[Any, Any], int]] = {
        "sustained_clock_mhz": lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM),
        "memory_clock_mhz": lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_MEM),
        "temperature_c": lambda n, gpu: n.nvmlDeviceGetTemperature(gpu, n.NVML_TEMPERATURE_GPU),
    }
    row = {column: ask_gpu(hardware, question) or None for column, question in questions.items()}
    if is_shared(hardware):
        row["energy_note"] = "another process used the GPU, and its energy is included"
    return row


class EnergyMeter:
    """A job's end. Make it before the job puts any load on the GPU: it reads the idle power."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.idle_watts: float | None = None
        self.obstacle: str | None = None  # why nothing can be measured
        try:
            ticks = counter_ticks(partial(_read_joules, executor.hardware))
            self.idle_watts = watts([next(ticks), next(ticks)])
        except NoReading as reason:
            self.obstacle = str(reason)

    def measure(self, problem: Problem, entry: Entry) -> Row:
        """The energy columns. Raises a `TrialError` if the entry fails in the sustained run."""
        if self.obstacle:
            return {"energy_note": self.obstacle}
        executor = self._executor
        timeout = executor.timeout + 10 * LONGEST_SECONDS
        row = executor.call(_measure, problem, entry, executor.hardware, timeout=timeout)
        return row | {"idle_power_w": self.idle_watts}


def _measure(session: Session, problem: Problem, candidate: Candidate, hardware: Hardware) -> Row:
    with closing(session.attempt(problem, candidate)) as attempt:
        attempt.start_timing(EFFORT, attempt.check_call())

        def restore() -> float:
            attempt.restore()
            session.runtime.synchronize()
            return 0.0

        # Power varies within a long call, so the window has to span a whole one.
        least_seconds = max(WINDOW_SECONDS, attempt.bare_sample() * attempt.calls)
        try:
            run = sustain(hardware, attempt.bare_sample, least_seconds)
            joules = run.watts * run.call_seconds
            if attempt.workspace.in_place:  # each step began by restoring the operands
                restoring = sustain(hardware, restore, WINDOW_SECONDS)
                extra = restoring.watts * restoring.step_seconds
                joules = (run.watts * run.step_seconds - extra) / attempt.calls
        except NoReading as reason:
            return {"energy_note": str(reason)}
        attempt.sample()
        flops = attempt.workspace.layout.flops
    session.runtime.release()
    if joules <= 0:
        return {"energy_note": "a call's energy is lost in that of restoring its in-place operands"}
    return run.conditions | {
        "energy_mj": joules * 1e3,
        "power_w": run.watts,  # as drawn: with any restoring, and not by subtraction
        "gflop_per_j": flops / joules / 1e9 if flops else None,
        "sustained_time_us": run.call_seconds * 1e6,
    }
