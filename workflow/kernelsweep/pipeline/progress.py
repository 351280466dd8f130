"""Show how far a run is: on a terminal in one line, which each job takes over; else in a log."""

import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kernelsweep.core.files import read_json, write_json

if TYPE_CHECKING:
    from rich.console import Console

TERMINAL_SECONDS, LOG_SECONDS = 0.2, 5.0  # between updates


def note_jobs(run_file: Path, done: int, total: int, seconds: float) -> None:
    """From the head of a run, for its next job."""
    with suppress(OSError):
        write_json(run_file.with_suffix(".progress"), [done, total, seconds], durable=False)


def show(run_file: Path, text: str) -> None:
    """Only between trials: a thread that draws would disturb what is being timed."""
    if not sys.stderr.isatty():
        return
    with suppress(OSError):
        done, total, seconds = read_json(run_file.with_suffix(".progress"))
        left = f", about {_duration(seconds / done * (total - done))} left" if done else ""
        text = f"[job {done + 1} of {total}{left}] {text}"
    clear()
    _console().print(text, end="\r", no_wrap=True, overflow="ellipsis")


def clear() -> None:
    if sys.stderr.isatty():
        from rich.control import Control, ControlType

        _console().control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))


class Progress:
    """Of one implementation's sweeps."""

    def __init__(self, run_file: Path, title: str, total: int) -> None:
        self._run_file, self._title, self._total = run_file, title, total
        self._done = self._resumed = 0
        self._begun = self._shown = time.monotonic()

    def expect(self, more: int) -> None:
        self._total = self._done + more

    def advance(self, size: str = "", resumed: bool = False, best_us: float | None = None) -> None:
        """A `resumed` trial came from the journal and says nothing about the pace."""
        self._done += 1
        self._resumed += resumed
        self._total = max(self._total, self._done)  # it may have been an estimate
        now, worked, is_terminal = time.monotonic(), self._done - self._resumed, sys.stderr.isatty()
        if not worked or now - self._shown < (TERMINAL_SECONDS if is_terminal else LOG_SECONDS):
            return
        self._shown = now
        best = f", best {best_us:,.1f} µs at {size}" if best_us else ""
        state = f"{self._title}: {self._done}/{self._total} trials{best}"
        if is_terminal:
            show(self._run_file, state)
        else:
            left = (now - self._begun) / worked * (self._total - self._done)
            print(f"{state}, about {_duration(left)} left", file=sys.stderr)

    def finish(self) -> None:
        if not sys.stderr.isatty():
            resumed = f" ({self._resumed} resumed)" if self._resumed else ""
            spent = _duration(time.monotonic() - self._begun)
            print(f"{self._title}: {self._done} trials{resumed} in {spent}", file=sys.stderr)


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
